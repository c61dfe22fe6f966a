"""A custom op in torch whose backward pass forgets a factor of beta."""

import torch


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, beta):
        s = torch.sigmoid(beta * x)
        ctx.save_for_backward(x, beta, s)
        return x * s

    @staticmethod
    def backward(ctx, g):
        x, beta, s = ctx.saved_tensors
        ds = s * (1 - s)
        dx = g * (s + x * ds)
        dbeta = (g * x * x * ds).sum(0)
        return dx, dbeta


x = torch.linspace(-2, 2, 20).reshape(5, 4)
beta = torch.tensor([0.5, 1.0, 1.5, 2.0])
