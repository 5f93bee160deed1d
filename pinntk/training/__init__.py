"""The training of networks: optimisers, stages and the compiled loop that runs them."""
