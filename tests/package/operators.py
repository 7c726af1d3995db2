"""A call of each operator that has a rule. Each takes two tensors [6, 10, 37] of one type."""

import torch
from torch.nn import functional as nn


def whole(x, count):
    """Indices below `count`, with repeats."""
    return (torch.arange(x.numel(), device=x.device) * 7 % 11 % count).view(x.shape)


def ties(x):
    return (x * 2).round() * 0.5


def in_place(x, y):
    return x.clone().add_(y, alpha=0.3).mul_(0.7).div_(3).sigmoid_()


def rotated(x, y):
    dtype = torch.promote_types(x.dtype, torch.float32)
    turn = torch.polar(y.to(dtype).abs(), y.to(dtype)) * 0.3
    return torch.view_as_real(torch.view_as_complex(torch.stack([x, y], -1).to(dtype)) * turn)


CALLS = {
    "add": lambda x, y: (x + y) + 0.3 - torch.add(x, y, alpha=0.7) * 0.5 + (0.1 - x),
    "mul": lambda x, y: x * y * 0.3 * y.float()[0, 0, 0],
    "div": lambda x, y: x / 0.3 + x / (y.abs() + 1) + 3 / (y.abs() + 1) + whole(x, 9) / 7,
    "floor_divide": lambda x, y: ties(x) // 0.5 + torch.div(ties(y), 2, rounding_mode="trunc"),
    "addcmul": lambda x, y: torch.addcmul(x, x, y, value=0.3) + torch.addcdiv(x, y, x.abs() + 1),
    "in_place": in_place,
    "out": lambda x, y: torch.exp(x.detach(), out=x.new_empty(0)),
    "compare": lambda x, y: torch.where(ties(x) > 0.3, x, y),
    "cast": lambda x, y: (ties(y) * 2).long() + x.double().to(x.dtype),
    "arange": lambda x, y: torch.arange(0.1, 30, 0.7, device=x.device, dtype=x.dtype),
    "linspace": lambda x, y: torch.linspace(-1, 3, 77, device=x.device, dtype=x.dtype),
    "index_add": lambda x, y: x.index_add(1, whole(x[0, :, 0], 3), y, alpha=0.3),
    "scatter_add": lambda x, y: x.scatter_add(2, whole(x, 5), y),
    "exp": lambda x, y: x.exp() + y.expm1() + x.exp2(),
    "log": lambda x, y: x.abs().log() + y.abs().log1p() + x.abs().log2() + y.abs().log10(),
    "roots": lambda x, y: x.abs().sqrt() + (y.abs() + 1).rsqrt(),
    "pow": lambda x, y: x**2 + x**3 + x**4 + 1.7**y + x.abs() ** y.abs() + (x.abs() + 1) ** -0.5,
    "sin": lambda x, y: x.sin() + y.cos(),
    "tanh": lambda x, y: x.tanh() + y.erf() + x.sigmoid(),
    "transposed": lambda x, y: nn.gelu(x.transpose(0, 2)).transpose(0, 2).view(-1),
    "strided": lambda x, y: nn.silu(x[:, ::3, 1:]),
    "gelu": lambda x, y: nn.gelu(x) + nn.gelu(y, approximate="tanh"),
    "softplus": lambda x, y: nn.softplus(x, 2, 3) + nn.mish(y) + nn.logsigmoid(x),
    "relu": lambda x, y: nn.relu(x) + nn.leaky_relu(y) + nn.elu(x) + nn.relu6(y) + nn.selu(x),
    "hardswish": lambda x, y: nn.hardswish(x) + nn.hardsigmoid(y),
    "glu": lambda x, y: nn.glu(x, 1),
    "zeros": lambda x, y: torch.stack(
        [(x * 0).relu(), (x * 0).maximum(y * 0), (x * 0).clamp(min=0), (y * 0).sign()]
    ).amax(0),
    "max": lambda x, y: ties(x).max(2).indices + ties(y).argmin(2) + x.amin(2),
    "sort": lambda x, y: x.sort(1, descending=True).values + y.sort(1).values,
    "topk": lambda x, y: x.topk(5).values,
    "histc": lambda x, y: whole(x, 7).float().histc(7, 0, 6),
    "sum": lambda x, y: x.sum() + x.sum(2, keepdim=True) + y.sum((0, 2), dtype=torch.float32)[0],
    "mean": lambda x, y: x.mean(0) + y.mean((0, 1), keepdim=True),
    "cumsum": lambda x, y: x.cumsum(1),
    "softmax": lambda x, y: x.softmax(1) + y.softmax(-1, dtype=torch.float32),
    "log_softmax": lambda x, y: x.log_softmax(-1) + y.logsumexp(1, keepdim=True),
    "variance": lambda x, y: x.var(1) + y.std(1, unbiased=False) + torch.var_mean(x, 1)[1],
    "norm": lambda x, y: nn.normalize(x, dim=2) + y.norm(1, 0) + y.norm(3) + x.norm(torch.inf),
    "cosine": lambda x, y: nn.cosine_similarity(x, y, 2),
    "layer_norm": lambda x, y: nn.layer_norm(x, (10, 37), y[0], y[1]) + nn.layer_norm(y, (37,)),
    "rms_norm": lambda x, y: nn.rms_norm(x, (37,), y[0, 0], 1e-6),
    "group_norm": lambda x, y: nn.group_norm(x, 5, y[0, :, 0], y[1, :, 0]),
    "batch_norm": lambda x, y: nn.batch_norm(
        x, y[0, :, 0].detach(), y[1, :, 0].detach().abs() + 1, y[2, :, 0], y[3, :, 0]
    ),
    "avg_pool": lambda x, y: nn.avg_pool2d(x, 3, 2, 1) + nn.avg_pool2d(y, 3, 2, 1, False, False),
    "adaptive_pool": lambda x, y: nn.adaptive_avg_pool2d(x, (3, 4)) + nn.adaptive_avg_pool2d(y, 1),
    "max_pool": lambda x, y: nn.max_pool2d(x, 3, 2, 1),
    "interpolate": lambda x, y: (
        nn.interpolate(x[None], (13, 20), mode="bilinear")
        + nn.interpolate(y[None], (13, 20), mode="bicubic")
        + nn.interpolate(y[None], (13, 20), mode="bilinear", align_corners=True)
        + nn.interpolate(x[None], scale_factor=(1.31, 0.55), mode="bicubic")
        + nn.interpolate(x[None], (13, 20))
    ),
    "complex": lambda x, y: rotated(x, y).to(x.dtype),
    "cross_entropy": lambda x, y: (
        nn.cross_entropy(x[0], whole(x[0, :, 0], 5), ignore_index=2)
        + nn.cross_entropy(x, whole(x[:, 0], 9), y[0, :, 0].detach().abs(), reduction="none")
    ),
    "losses": lambda x, y: nn.mse_loss(x, y) + nn.binary_cross_entropy_with_logits(x, y.sigmoid()),
    "matmul": lambda x, y: x @ y.mT + (x[0] @ y[0].T) + x[0] @ y[0, 0] + x[0, 0] @ y[0, 0],
    "large_matmul": lambda x, y: x.view(222, 10) @ y.view(10, 222),
    "addmm": lambda x, y: torch.addmm(y[0, :, 0], x[0], y[1].T, beta=0.5, alpha=0.3),
    "einsum": lambda x, y: torch.einsum("bik,bjk->ij", x, y),
    "linear": lambda x, y: nn.linear(x.transpose(0, 1), y[0], y[1, :, 0]),
    "conv1d": lambda x, y: nn.conv1d(x, y[:4, :5, :3], y[5, 0, :4], 2, 3, 2, groups=2),
    "conv2d": lambda x, y: nn.conv2d(x.view(2, 3, 10, 37), y[:, :3, :6].reshape(6, 3, 2, 3)),
    "attention": lambda x, y: (
        nn.scaled_dot_product_attention(x, y, y, is_causal=True)
        + nn.scaled_dot_product_attention(x, y, x, whole(x[0, :, :10], 3) > 0, scale=0.1)
        + nn.scaled_dot_product_attention(x[None], y[None, :2], x[None, :2], enable_gqa=True)
    ),
}
# Which of equal elements torch takes is not defined, so these are only compared across devices.
TIES = {
    "tied_sort": lambda x, y: ties(x).argsort(2, descending=True) + whole(x, 3).argsort(2),
    "tied_topk": lambda x, y: ties(x).topk(9).indices + (y * 0).topk(9, largest=False).indices,
    "out_of_range": lambda x, y: (x / ties(y)).int() + (x * 100).to(torch.uint8),
    "not_finite": lambda x, y: torch.stack(
        [
            call(x / ties(y) * ties(x))
            for call in (torch.exp, torch.log, torch.sin, nn.gelu, nn.relu)
        ]
    ),
    "not_finite_rows": lambda x, y: (
        (x / ties(y))[..., :3].softmax(2) + (x / ties(y))[..., :3].sum(2, keepdim=True)
    ),
    "sorted_nan": lambda x, y: (x / ties(y) * ties(y)).argsort(2),
    "subnormal": lambda x, y: (x.float() * 2.0**-140 + y.float() * 2.0**-135).sum(2) / 3,
}
