"""Programs that read or write at positions that come from data."""

from typing import Any

import torch
import torch.nn.functional as F
from program import Programs, ascending, case, distinct, family, mask, real, then, unit, whole
from torch import Tensor, bfloat16, uint8


@family
def gathers(n: int) -> Programs:
    count = 20_000 * n
    for width in (3, 16, 100):
        rows = 1_000_000 * n // width
        given = real(count, width), whole(count, rows)
        yield case(f"rows_of_{width}", lambda x, i: x[i], *given, also="grad sym")
    yield case("elements", torch.take, real(100_000 * n), whole(100_000 * n, 400_000 * n))
    yield case(
        "table_of_bytes", lambda t, i: t[i.long()], real(256), whole(256, 999 * n, 999, dtype=uint8)
    )
    yield case("columns", lambda x, i: x[:, i], real(700 * n, 1001), whole(1001, 700), also="grad")
    along = real(500 * n, 1001), whole(1001, 500 * n, 999)
    yield case("along_rows", lambda x, i: x.gather(1, i), *along, also="grad sym")
    yield case(
        "along_columns",
        lambda x, i: x.gather(0, i),
        real(500 * n, 1001),
        whole(500 * n, 500 * n, 1001),
    )
    yield case(
        "pairs",
        lambda x, i, j: x[i, j],
        real(999, 999),
        *[whole(999, 300_000 * n)] * 2,
        also="grad",
    )
    yield case(
        "embedding", F.embedding, whole(5000 * n, 16 * n, 128), real(5000 * n, 384), also="grad"
    )
    yield case(
        "embedding_bf16", F.embedding, whole(5000, 16 * n, 128), real(5000, 768, dtype=bfloat16)
    )
    tokens = real(32 * n, 197, 192), whole(197, 32 * n, 99, 1)
    yield case("tokens", lambda x, i: x.gather(1, i.expand(-1, -1, 192)), *tokens, also="grad")


@family
def scatters(n: int) -> Programs:
    nodes, edges = 4000 * n, 20_000 * n

    def reducing(how: str, include_self: bool) -> Any:
        def pool(h: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
            index = targets[:, None].expand(-1, h.shape[1])
            return h.scatter_reduce(0, index, h[sources], how, include_self=include_self)

        return pool

    def add_rows(x: Tensor, index: Tensor, rows: Tensor) -> Tensor:
        return x.index_add(0, index, rows)

    def edge_softmax(scores: Tensor, targets: Tensor) -> Tensor:
        zeros = scores.new_zeros(nodes, 8)
        index = targets[:, None].expand(-1, 8)
        peaks = zeros.scatter_reduce(0, index, scores, "amax", include_self=False)
        weights = (scores - peaks[targets]).exp()
        return weights / zeros.index_add(0, targets, weights)[targets]

    graph = real(nodes, 64), whole(nodes, edges), whole(nodes, edges)
    yield case("graph_sum", reducing("sum", True), *graph, also="grad sym")
    yield case("graph_mean", reducing("mean", False), *graph, also="grad sym")
    yield case("graph_max", reducing("amax", False), *graph, also="grad")
    yield case("edge_softmax", edge_softmax, real(edges, 8), whole(nodes, edges))
    for width in (3, 20, 256):
        rows = 800_000 * n // width
        given = real(nodes, width), whole(nodes, rows), real(rows, width)
        yield case(f"add_rows_of_{width}", add_rows, *given, also="sym")
    yield case("add_elements", add_rows, real(nodes), whole(nodes, 500_000 * n), real(500_000 * n))
    yield case("add_sorted", add_rows, real(128, 32), ascending(whole(128, edges)), real(edges, 32))
    columns = real(700 * n, 300), whole(300, 1001), real(700 * n, 1001)
    yield case("add_columns", lambda x, i, s: x.index_add(1, i, s), *columns)
    along = real(500 * n, 300), whole(300, 500 * n, 1001), real(500 * n, 1001)
    yield case("add_along_rows", lambda x, i, s: x.scatter_add(1, i, s), *along, also="sym")
    down = real(300, 1001), whole(300, 500 * n, 1001), real(500 * n, 1001)
    yield case("add_along_columns", lambda x, i, s: x.scatter_add(0, i, s), *down)
    marks = real(1000 * n, 1000), whole(1000, 1000 * n, 5)
    yield case("mark", lambda x, i: x.scatter(1, i, 1.0), *marks, also="grad")
    splat = real(256, 256), *[whole(256, 200_000 * n)] * 2, real(200_000 * n)
    yield case("splat", lambda x, i, j, v: x.index_put((i, j), v, accumulate=True), *splat)
    copied = real(edges, 50), distinct(edges, edges // 2), real(edges // 2, 50)
    yield case("copy_rows", lambda x, i, s: x.index_copy(0, i, s), *copied, also="grad")
    yield case(
        "fill_columns", lambda x, i: x.index_fill(1, i, 0), real(999 * n, 999), whole(999, 99)
    )
    chosen = real(500_000 * n), mask(500_000 * n)
    yield case("masked_scatter", torch.masked_scatter, *chosen, real(500_000 * n))
    yield case("masked_fill", lambda x, m: x.masked_fill(m, 0), *chosen, also="grad")


@family
def bags(n: int) -> Programs:
    def pooling(mode: str) -> Any:
        return lambda i, table, starts=None: F.embedding_bag(i, table, starts, mode=mode)

    def weighted(i: Tensor, table: Tensor, starts: Tensor, w: Tensor) -> Tensor:
        return F.embedding_bag(i, table, starts, mode="sum", per_sample_weights=w)

    count, table = 40_000 * n, real(20_000 * n, 64)
    indices = whole(20_000 * n, count)
    starts = then(ascending(whole(count, count // 20)), lambda x: x - x[0])
    yield case("sum", pooling("sum"), indices, table, starts, also="grad sym")
    yield case("mean", pooling("mean"), indices, table, starts, also="grad")
    yield case("max", pooling("max"), indices, table, starts, also="grad")
    yield case("weighted", weighted, indices, table, starts, unit(count), also="grad")
    yield case("narrow", pooling("sum"), indices, real(20_000 * n, 10), starts)
    yield case("equal_lengths", pooling("mean"), whole(20_000 * n, 2000 * n, 20), table)


@family
def writes(n: int) -> Programs:
    def update_rows(w: Tensor, rows: Tensor, g: Tensor) -> None:
        w[rows] -= g

    def write_token(cache: Tensor, x: Tensor) -> None:
        cache[:, :, 5:6] = x

    def wrap_edges(a: Tensor) -> None:
        a[0], a[-1] = a[-2], a[1]
        a[:, 0], a[:, -1] = a[:, -2], a[:, 1]

    def relax(u: Tensor) -> None:
        u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4

    def zero_negatives(x: Tensor) -> None:
        x[x < 0] = 0

    def scale_column(x: Tensor) -> None:
        x[:, 3] *= -1

    square = real(1001 * n, 999)
    yield case(
        "rows", update_rows, real(30_000 * n, 64), distinct(30_000, 256), real(256, 64), also="sym"
    )
    yield case("token", write_token, real(2 * n, 8, 2048, 64), real(2 * n, 8, 1, 64), also="sym")
    yield case("edges", wrap_edges, square, also="sym")
    yield case("interior", relax, square)
    yield case("masked", zero_negatives, square)
    yield case("column", scale_column, real(200_000 * n, 6))
    yield case("diagonal", lambda x: x.diagonal().add_(1), square)
    rows = real(30_000 * n, 64), whole(30_000, 2000), real(2000, 64)
    yield case("index_add", lambda x, i, s: x.index_add_(0, i, s), *rows)
