"""A second solver that does not depend on the network: least-squares collocation with splines.

Each field is a tensor product of B-splines, u = Σⱼ cⱼ Bⱼ. The weights c and the unknown constants
minimise Σᵢ (sᵢ rᵢ(u))², where rᵢ is a term's residual at a Gauss point and sᵢ scales its row
(Bochev and Gunzburger, Least-Squares Finite Element Methods, 2009). For a smooth solution of an
equation of order m, splines of degree p on cells of size h have an error of O(h^(p + 1 − m)).

`refinement` drives the rest: `knots` places a mesh, `discretisation` puts the terms on it, `solve`
minimises, and `mesh_level` measures the result.
"""
