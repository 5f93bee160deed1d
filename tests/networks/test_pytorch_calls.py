"""A converted module has PyTorch's own values and PyTorch's own gradients in its parameters."""

import random

import jax
import numpy as np
import pytest

import pinntk

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

from pinntk.networks.adapters.pytorch import in_pytorch_layout, trained, untouched  # noqa: E402

POINTS = np.random.default_rng(1).uniform(size=(4, 2))


class Net(nn.Module):
    """A module whose forward pass is `function(self, x)`, with these layers."""

    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            setattr(self, name, layer)
        self.double()

    def forward(self, x):
        return self.function(self, x)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def slope(y, x, **options):
    return torch.autograd.grad(y, x, torch.ones_like(y), create_graph=True, **options)[0]


def assert_converted(module):
    theirs = module.eval()(torch.tensor(POINTS, requires_grad=True))
    mix = np.random.default_rng(2).normal(size=theirs.shape)
    total = (theirs * torch.tensor(mix)).sum()
    gradients = torch.autograd.grad(total, trained(module), materialize_grads=True)
    model = pinntk.as_model(module, 2, theirs.shape[1])

    def mixed(params):
        values = jax.vmap(model.with_params(params).__call__)(POINTS)
        return (values * mix).sum(), values

    found, ours = jax.jit(jax.grad(mixed, has_aux=True))(model.params)
    np.testing.assert_allclose(ours, theirs.detach(), rtol=1e-10, atol=1e-13)
    for one, other in zip(in_pytorch_layout(found), gradients, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-9, atol=1e-12)


def filled(h):
    out = h.new_zeros(len(h), 3)
    out[:, 0] = h[:, 1]
    out[:, 1:] += h[:, :2] ** 2
    out[out < 0] = 0.5
    return out


CALLS = [
    filled,
    lambda h: torch.bmm(h.view(-1, 2, 2), h.view(-1, 2, 2).mT).flatten(1, 2),
    lambda h: torch.addmm(h[:, :1], h, torch.ones(4, 2, dtype=h.dtype), beta=2, alpha=3),
    lambda h: h[:, None].expand(-1, 2, -1).cumsum(2).sum(1),
    lambda h: h.index_select(1, torch.tensor([2, 0])) * h.narrow(1, -3, 2),
    lambda h: h.select(1, -1)[:, None] * h.flip(1) + torch.roll(h, 1, dims=1),
    lambda h: h * ((h > 0).double() + (h > -0.3).to(h.dtype)),
    lambda h: h.masked_fill(~(h > 0) & torch.logical_not(h < -0.5), 2.0),
    lambda h: h * (3 * h).long() + h % 0.3,
    lambda h: F.tanhshrink(h) + F.softsign(h) + F.celu(h, 0.5) + F.logsigmoid(h),
    lambda h: F.glu(h) + torch.logsumexp(h, 1, keepdim=True) + h.min(1)[0][:, None],
    lambda h: F.normalize(h) + F.log_softmax(h, dim=1) + F.prelu(h, torch.arange(4.0).to(h)),
    lambda h: torch.as_tensor(h, dtype=torch.float64).to("cpu").to(h.device).type(h.dtype),
    lambda h: (h - torch.from_numpy(np.arange(4.0)).to(h.device)) / np.float64(3),
    lambda h: torch.lerp(h, h**2, 0.3) + torch.addcmul(h, h, h.data, value=2),
    lambda h: h * h.var(1, keepdim=True) + h.std(dim=1, correction=0)[:, None] + (3 * h).round(),
    lambda h: F.pad(h.unflatten(1, (2, 2)), (1, 0, 0, 1), value=2.0).flatten(1),
    lambda h: torch.tensor_split(h, 3, dim=1)[0] * torch.hsplit(h, 2)[1],
    lambda h: h.gather(1, torch.tensor([[3, 0]]).expand(len(h), 2)),
    lambda h: torch.cat(tensors=[torch.tanh(input=h), torch.reshape(h, shape=(-1, 4))], dim=1),
    lambda h: h.repeat_interleave(2, dim=1) * h.tile(1, 2),
    lambda h: torch.tensordot(h, torch.ones(4, 2).type_as(h), dims=1).erfc(),
]


def test_common_calls():
    def forward(net, x):
        return torch.cat([call(net.up(x)) for call in CALLS], 1)

    assert_converted(Net(forward, up=nn.Linear(2, 4)))


def velocities(net, x):
    x.requires_grad = True
    gradient = slope(net.body(x.to(x.device)), x.requires_grad_())
    return torch.stack([gradient[:, 1], -gradient[:, 0]], 1)


def vorticity(net, points):
    x, y = points[:, :1], points[:, 1:]
    psi = net.body(torch.cat([x, y], 1))
    psi_x, psi_y = torch.autograd.grad(psi.sum(), [x, y], create_graph=True)
    return torch.cat([psi, slope(psi_x, x) + slope(psi_y, y)], 1)


def through_a_layer(net, x):
    h = net.body[0](x)
    u = net.body[1:](h) * x[:, :1]
    unused = x.sin()
    found = torch.autograd.grad(u, [h, unused, x], u.cos(), create_graph=True, allow_unused=True)
    return torch.cat([found[0], found[2]], 1)


@pytest.mark.parametrize("forward", [velocities, vorticity, through_a_layer])
def test_a_forward_pass_may_differentiate(forward):
    assert_converted(Net(forward, body=nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1))))


def test_a_wide_stream_function_has_the_kernel_of_its_own_gradients():
    body = nn.Sequential(
        nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 1)
    )
    module = Net(velocities, body=body)
    terms = {"shear": {"equation": "u_y + v = 0", "points": POINTS}}
    study = {"domain": {"x": [0, 1], "y": [0, 1]}, "fields": ["u", "v"], "terms": terms}
    found = pinntk.kernel_matrix(study, model=module, finite=True)
    x = torch.tensor(POINTS, requires_grad=True)
    u, v = module(x).T
    rows = [
        torch.autograd.grad(r, trained(module), retain_graph=True, materialize_grads=True)
        for r in slope(u, x)[:, 1] + v
    ]
    table = np.array([torch.cat([part.ravel() for part in row]).numpy() for row in rows])
    np.testing.assert_allclose(found, table @ table.T, rtol=1e-10)


def test_attention_within_a_point():
    later = torch.ones(3, 3).triu(1).bool()

    def forward(net, x):
        h = net.up(x).tanh().reshape(-1, 3, 4)
        padding = torch.tensor([False, True, False]).expand(len(h), 3)
        parts = [
            *net.mix(h, h, h),
            *net.mix(h, h, h, padding, attn_mask=later, average_attn_weights=False),
            net.narrow(h, h[..., :2], h[..., 1:], need_weights=False)[0],
            net.encoder(h),
            F.scaled_dot_product_attention(h, h.sin(), h, is_causal=True),
            F.scaled_dot_product_attention(h, h, h.cos(), ~later, scale=0.3),
        ]
        return torch.cat([part.flatten(1) for part in parts], 1)

    layers = {
        "up": nn.Linear(2, 12),
        "mix": nn.MultiheadAttention(4, 2, batch_first=True),
        "narrow": nn.MultiheadAttention(4, 1, bias=False, kdim=2, vdim=3, batch_first=True),
        "encoder": nn.TransformerEncoderLayer(4, 2, 4, activation="gelu", batch_first=True),
    }
    assert_converted(Net(forward, **layers))


def test_attention_across_points_is_refused():
    module = Net(lambda net, x: net.mix(x, x, x)[0], mix=nn.MultiheadAttention(2, 1))
    with pytest.raises(pinntk.InputError, match="function of each point alone"):
        pinntk.as_model(module, 2, 2)


def test_a_parameter_that_acts_through_an_earlier_tensor_is_refused():
    module = Net(lambda net, x: net.up(x) * net.gain, up=nn.Linear(2, 1))
    module.rate = nn.Parameter(torch.ones((), dtype=torch.float64))
    module.gain = module.rate.view(1)
    with pytest.raises(pinntk.InputError, match="depends on rate through a tensor"):
        pinntk.as_model(module, 2)


def test_untouched_restores_gradients_and_every_random_state():
    module = nn.Linear(2, 1)
    gradient = module.weight.grad = torch.ones(1, 2)

    def states():
        return random.getstate(), repr(np.random.get_state()), torch.get_rng_state().tolist()

    before = states()
    with untouched(module):
        module(torch.rand(3, 2) * random.random() * np.random.normal()).sum().backward()
    assert states() == before
    assert module.weight.grad is gradient and gradient.tolist() == [[1, 1]]
    assert module.bias.grad is None
