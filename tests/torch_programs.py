"""PyTorch programs, by name: each is a function, its arguments, and whether to differentiate."""

import torch
from torch import nn
from torch.nn import functional

PROGRAMS = {}
torch.manual_seed(0)
f = torch.randn


def add(name, function, *arguments):
    PROGRAMS[name] = function, arguments, False


def add_with_gradients(name, function, *arguments):
    PROGRAMS[name] = function, arguments, True


def each(names, module=torch):
    functions = [getattr(module, name) for name in names.split()]
    return lambda *arguments: [function(*arguments) for function in functions]


EDGES = torch.tensor(
    [
        0,
        -0.0,
        1,
        -1,
        0.5,
        -2.5,
        3.5,
        1e-8,
        -1e-8,
        30,
        -30,
        100,
        -100,
        1e30,
        -1e30,
        float("inf"),
        -float("inf"),
        float("nan"),
    ]
)
add(
    "unary",
    each(
        "abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp exp2 expm1 "
        "floor frac log log10 log1p log2 logit round rsqrt sigmoid sign sin sinh "
        "sqrt tan tanh trunc signbit isinf isfinite nan_to_num sgn sinc"
    ),
    EDGES,
)
add(
    "activations",
    each(
        "relu relu6 elu selu celu gelu silu mish softplus softsign hardtanh hardswish "
        "hardsigmoid leaky_relu logsigmoid tanhshrink softshrink hardshrink",
        functional,
    ),
    EDGES,
)
add(
    "binary",
    each(
        "div remainder fmod floor_divide pow atan2 maximum minimum fmax fmin copysign "
        "hypot logaddexp xlogy ne ge logical_xor isclose heaviside"
    ),
    EDGES[:, None].clone(),
    EDGES[None].clone(),
)
WHOLE = torch.tensor([1, -1, 2, -7, 7, 100, -128])
add(
    "integer pairs",
    each("div remainder fmod floor_divide maximum bitwise_and lt mul"),
    WHOLE[:, None].clone(),
    WHOLE[None].clone(),
)
add(
    "unsigned",
    lambda a, b: (
        a // b,
        a % b,
        a > b,
        a / b,
        torch.maximum(a, b),
        a.float(),
        a.long(),
        a.sum(),
        a.max(),
        a.argmax(),
        a.sort().values,
        a >> 2,
        a.clamp(3, 200),
        a + b.to(torch.int8),
        a.cumsum(0),
        a.abs(),
        a * 0.5,
        a > 130,
        a.min(0),
        torch.where(a > b, a, b.float()),
    ),
    WHOLE.byte(),
    WHOLE.flip(0).byte(),
)
add(
    "integer powers",
    lambda a, b: (
        a**2,
        a**b,
        2**b,
        a << b,
        a >> b,
        torch.div(a, 3, rounding_mode="trunc"),
        a % -3,
        a // -3,
        a.sqrt(),
        a.sign(),
        a.clamp(min=0.5),
        torch.add(a, b, alpha=3),
        1 - a,
        a.round(),
    ),
    WHOLE,
    WHOLE.abs() % 5,
)
add(
    "booleans",
    lambda a, b: (
        a + b,
        a * b,
        a ^ b,
        ~a,
        a > b,
        a.sum(0),
        a.any(1),
        a.all(),
        a.cumsum(1),
        a.float(),
        a.max(),
        a.int().argmax(1),
        torch.maximum(a, b),
        a.amin(0),
        a == 1,
        a.to(torch.int8),
        a * 2.5,
    ),
    f(4, 5) > 0,
    f(4, 5) > 0,
)
ODD = f(4, 6)
ODD[1, 2] = torch.nan
ODD[2] = -torch.inf
ODD[3, 1] = ODD[3, 4] = 9
ODD[0, 0] = torch.inf
add(
    "reductions of NaNs and ties",
    lambda x: (
        x.max(1),
        x.min(1),
        x.argmax(1),
        x.argmin(),
        x.amax(0),
        x.logsumexp(1),
        x.softmax(1),
        x.log_softmax(1),
        x.prod(0),
        x.nansum(1),
        x.norm(dim=1),
        x.norm(p=torch.inf, dim=1),
        x.norm(p=0, dim=1),
        x.sort(dim=1, descending=True, stable=True),
        x.count_nonzero(0),
        x.cumprod(1),
        x.logcumsumexp(1),
        functional.max_pool1d(x, 2),
        x.clamp(-1, 1),
    ),
    ODD,
)
add(
    "statistics",
    lambda x: (
        x.var(1),
        x.std(),
        torch.var_mean(x, 0, correction=0),
        x.mean((0, 1), keepdim=True),
        functional.normalize(x),
        functional.layer_norm(x, (6,)),
        torch.cdist(x, x + 1),
        x.cummax(1),
        x.kthvalue(2),
        x.aminmax(),
        functional.group_norm(x[None], 2),
        functional.rms_norm(x, (6,)),
    ),
    f(4, 6) + 10,
)
add(
    "indexing",
    lambda x, n: (
        x[n],
        x[:, n],
        x[n, n],
        x.index_select(1, n.abs()),
        x.gather(1, n.abs()[None]),
        x.index_add(0, n.abs(), x[:3]),
        x.index_put((n,), x[:3] * 2),
        x.scatter(1, n.abs()[None], 3.0),
        x.scatter_reduce(0, n.abs()[:, None].expand(3, 6), x, "amax", include_self=False),
        x.scatter_reduce(0, n.abs()[:, None].expand(3, 6), x, "mean"),
        x.index_fill(1, n, 2),
        x.take(n),
        functional.one_hot(n.abs(), 5),
        x.index_copy(0, n.abs(), x[:3]),
        x.masked_scatter(x > 0, x * 2),
    ),
    f(4, 6),
    torch.tensor([-1, 2, 0]),
)
add(
    "moving",
    lambda x: (
        x.roll((1, -8), (0, 1)),
        x.unfold(1, 3, 2),
        x.diagonal(1),
        x.diag_embed(),
        x.tril(-1),
        x.repeat(2, 1, 2),
        x.repeat_interleave(2, 1),
        x[:, -9:5:2],
        x[3:1],
        x.rot90(),
        x.as_strided((2, 2), (3, 2), 1) + 1,
        x.T.reshape(-1),
        x.chunk(4, 1),
        functional.pad(x, (-1, 2)),
        functional.pad(x, (2, 1), "reflect"),
        functional.pad(x, (2, 1), "replicate"),
        functional.pad(x, (2, 1), "circular"),
        x.view(torch.int32) + 1,
        x.trace(),
        x.diff(),
    ),
    f(4, 6),
)
add(
    "constants",
    lambda x: (
        torch.arange(5, -3, -2),
        torch.arange(0, 1, 0.1),
        torch.linspace(-1, 1, 7),
        torch.eye(3, 4),
        torch.full((2,), 2**40),
        torch.tensor([1.5, 2], device=x.device).double() + x[0, 0],
        torch.tril_indices(3, 4),
        x.double() * 0.1,
        x.double() + 1e-10,
        torch.tensor([True, False] * 60),
        torch.tensor([1, 2], dtype=torch.bfloat16, device=x.device) * x[0, 0],
        torch.bucketize(x, x[0].sort().values),
        x.double().sigmoid(),
        functional.gelu(x.double()),
        functional.gelu(x.double(), approximate="tanh"),
    ),
    f(4, 6),
)
add(
    "top k",
    lambda x: (
        x.topk(5),
        x.topk(3, largest=False),
        x.topk(2, 0),
        x.double().topk(2),
        x.log().topk(2).values,
        (x.abs() * 9).to(torch.uint8).topk(3, largest=False).values,
    ),
    f(3, 2100) + 2,
)
add_with_gradients(
    "pools",
    lambda x: (
        functional.max_pool2d(x, 3, 2, 1, ceil_mode=True),
        functional.avg_pool2d(x, 3, 2, 1, True, False),
        functional.avg_pool2d(x, 3, 2, 1, True, True),
        functional.avg_pool2d(x, 2, divisor_override=3),
        functional.adaptive_avg_pool2d(x, (3, 4)),
        functional.adaptive_max_pool2d(x, (3, 2)),
        functional.max_pool2d(x, 2, 1, dilation=2, return_indices=True),
        functional.max_pool3d(x, 2),
        functional.avg_pool1d(x[0], 3, 2, 1),
        functional.avg_pool3d(x, 2, 1, 1, count_include_pad=False),
    ),
    f(1, 2, 8, 7),
)
add(
    "resize",
    lambda x: (
        functional.interpolate(x, scale_factor=1.7),
        functional.interpolate(x, (5, 11), mode="bilinear"),
        functional.interpolate(x, (5, 11), mode="bilinear", align_corners=True),
        functional.interpolate(x, (9, 4), mode="bicubic"),
        functional.interpolate(x, (3, 9), mode="nearest-exact"),
        functional.interpolate(x, (3, 3), mode="area"),
        functional.interpolate(x[0], 9, mode="linear"),
        functional.interpolate(x, (3, 3), mode="bilinear", antialias=True),
        functional.pixel_shuffle(x, 2),
        functional.unfold(x, 2, 1, 1, 2),
    ),
    f(1, 4, 6, 7),
)
add(
    "grid",
    lambda x, g: [
        functional.grid_sample(x, g, m, p, a)
        for m, p, a in [
            ("bilinear", "zeros", False),
            ("nearest", "zeros", True),
            ("bilinear", "border", True),
            ("bilinear", "reflection", False),
        ]
    ],
    f(1, 2, 5, 6),
    f(1, 3, 4, 2),
)
add_with_gradients(
    "convolutions",
    nn.Sequential(
        nn.Conv2d(4, 6, 3, 2, 1, groups=2),
        nn.BatchNorm2d(6),
        nn.PReLU(),
        nn.ConvTranspose2d(6, 4, 3, 2, 1, 1),
        nn.Conv2d(4, 4, 3, padding="same", dilation=2, groups=4),
        nn.GroupNorm(2, 4),
    ),
    f(2, 4, 7, 8),
)
add(
    "other convolutions",
    lambda x, w: (
        functional.conv_transpose2d(x, w, None, 2, 3, 1, 2),
        functional.conv_transpose1d(x[0, :, 0], w[:, :, 0], None, 3, 0, 2, dilation=2),
        functional.conv3d(x[None], w[:, None], padding=1),
        functional.conv1d(x[:, :, 0], w[:, :, 0], groups=2),
        functional.conv2d(x, w[:, :1].repeat(2, 1, 1, 1), groups=4),
    ),
    f(1, 4, 6, 7),
    f(4, 2, 3, 3),
)
add_with_gradients(
    "losses",
    lambda x, y, n: (
        functional.cross_entropy(x, n, ignore_index=2),
        functional.cross_entropy(x, n, y[0].detach().abs(), label_smoothing=0.1),
        functional.binary_cross_entropy_with_logits(x, y.sigmoid()),
        functional.smooth_l1_loss(x, y),
        functional.kl_div(x, y.softmax(1), reduction="batchmean"),
        functional.cosine_similarity(x, y),
        functional.embedding(n, x, padding_idx=0),
        functional.mse_loss(x, y),
        x[n],
        x.max(1).values,
        x.topk(2).values,
        x.cumsum(1),
    ),
    f(4, 6),
    f(4, 6),
    torch.tensor([0, 2, 3, 3]),
)
add_with_gradients(
    "attention",
    lambda q, k, m: (
        functional.scaled_dot_product_attention(q, k, k, is_causal=True, enable_gqa=True),
        functional.scaled_dot_product_attention(q[:, :2], k, k, m),
    ),
    f(1, 4, 5, 8),
    f(1, 2, 5, 8),
    torch.ones(5, 5).tril(-1) > 0,
)


def attentions(q, k, v, kept, added):
    attend, few = functional.scaled_dot_product_attention, q[:, :2]
    return (
        attend(q, k, v, is_causal=True, enable_gqa=True),
        attend(q, k, v, added, scale=-0.7, enable_gqa=True),
        attend(q, k, v, kept, enable_gqa=True),
        attend(few, k, v, torch.where(kept, 0, torch.finfo(q.dtype).min)),
        attend(q, k[:1, :1], v[:1, :1], added[0, 0]),
        attend(q[0, 0].double(), k[0, 0].double(), v[0, 0].double(), kept),
        attend(*[q.transpose(1, 2)] * 3).transpose(1, 2).reshape(2, -1),
    )


KEPT = torch.ones(5, 7).tril(-1) > 0
ADDED = f(2, 4, 5, 7).masked_fill(~KEPT, -torch.inf)
add("attention in one op", attentions, f(2, 4, 5, 8), f(2, 2, 7, 8), f(2, 2, 7, 3), KEPT, ADDED)
add("constant powers", lambda x: [x**n for n in (1, 2.0, 3, 0.5, -0.5, -1, -2, 1e-45)], EDGES)
add(
    "slices of transposes",
    lambda x: [each + 1 for y in [x.permute(2, 0, 1)] for each in (y[1], y[1::2], *y.split(2, 2))],
    f(2, 3, 4),
)
add(
    "half",
    lambda x: (
        x @ x.T,
        x.softmax(1),
        x.sum(),
        x.mean(1),
        functional.layer_norm(x, (300,)),
        x.cumsum(1),
        functional.gelu(x),
        x * 1e-3,
        x.var(),
        functional.avg_pool1d(x, 100),
        x.half().norm(),
    ),
    f(3, 300).bfloat16() + 1,
)
add(
    "complex",
    lambda z: (
        z * z,
        z.abs(),
        z.conj() + 1,
        z @ z.T,
        z.exp(),
        torch.view_as_real(z) * 2,
        z.sum(),
        z.real * 2,
        z / 2j,
        torch.polar(z.real, z.imag),
        z.angle(),
    ),
    f(3, 4, dtype=torch.complex64),
)
add(
    "empty",
    lambda x, y: (
        x.sum(0),
        x.T @ x,
        torch.cat([x, y]),
        x.softmax(1),
        x.mean(),
        y[x[:, 0].long()],
        y.sum().sum(0),
        y.sum().softmax(0),
    ),
    f(0, 3),
    f(2, 3),
)


def mutate(x, y):
    x[1:, ::2] += 1
    v = x.T
    v[0] = y[:4]
    y.copy_(x[0])
    z = x.clone()
    z[z > 0] = 0
    return v, z, (x + 1).T, x.T.contiguous(), x.T * 2


add("mutate", mutate, f(4, 6), f(6))


def with_a_graph_break(x):
    y = x.permute(0, 3, 1, 2) * 2
    torch._dynamo.graph_break()
    return y.permute(0, 2, 3, 1).view(-1)


add("strides", with_a_graph_break, f(2, 3, 4, 5))
add("cond", lambda x: torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,)) * 2, f(3))
add("sizes that depend on data", lambda x: (x[x > 0] * 2, x.nonzero(), x.sum().item() * x), f(3, 4))
add(
    "linalg",
    lambda x: (
        torch.linalg.det(x),
        torch.linalg.inv(x) * 2,
        torch.einsum("ii,ij->j", x, x),
        torch.linalg.cross(x, x.T),
        torch.fft.rfft(x).abs(),
        torch.addmm(x, x, x, beta=0, alpha=2),
        x.double() @ x.double() if x.is_cuda else x.long() @ x.long(),
        torch.outer(x[0], x[1]),
        x.lgamma(),
        x.erfinv(),
    ),
    f(3, 3),
)
