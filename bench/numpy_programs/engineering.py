"""Fluids, structures, control and numerical methods."""

import numpy as np
from catalog import program

CX = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1])
CY = np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)


@program(lambda rng: (WEIGHTS[:, None, None] * rng.uniform(0.95, 1.05, (9, 128, 256)), 0.6))
def lattice_boltzmann(f, tau, steps=4):
    for _ in range(steps):
        rho = f.sum(axis=0)
        ux = np.tensordot(CX, f, axes=1) / rho
        uy = np.tensordot(CY, f, axes=1) / rho
        feq = np.empty_like(f)
        for i in range(9):
            cu = 3 * (CX[i] * ux + CY[i] * uy)
            feq[i] = rho * WEIGHTS[i] * (1 + cu + 0.5 * cu**2 - 1.5 * (ux**2 + uy**2))
        f += (feq - f) / tau
        for i in range(9):
            f[i] = np.roll(f[i], (CY[i], CX[i]), axis=(0, 1))
    return ux, uy


@program(lambda rng: (np.zeros((200, 200)), rng.normal(size=(200, 200)), 0.01, 0.01))
def pressure_poisson(p, b, dx, dy, iterations=50):
    for _ in range(iterations):
        pn = p.copy()
        p[1:-1, 1:-1] = (
            (pn[1:-1, 2:] + pn[1:-1, :-2]) * dy**2
            + (pn[2:, 1:-1] + pn[:-2, 1:-1]) * dx**2
            - b[1:-1, 1:-1] * dx**2 * dy**2
        ) / (2 * (dx**2 + dy**2))
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[:, 0] = p[:, 1]
        p[-1, :] = 0
    return p


def girder(rng):
    n = 120
    nodes = np.column_stack([np.arange(n) * 0.5, np.arange(n) % 2 * 8.0])
    bars = np.array([(i, i + step) for step in (1, 2) for i in range(n - step)])
    return nodes, bars, rng.uniform(1e3, 2e3, len(bars)), rng.normal(size=2 * n)


@program(girder)
def truss_displacements(nodes, bars, stiffness, loads):
    span = nodes[bars[:, 1]] - nodes[bars[:, 0]]
    length = np.linalg.norm(span, axis=1)
    direction = np.hstack([-span, span]) / length[:, None]
    local = (stiffness / length)[:, None, None] * direction[:, :, None] * direction[:, None, :]
    dofs = np.repeat(2 * bars, 2, axis=1) + np.tile([0, 1], 2)
    K = np.zeros((loads.size, loads.size))
    np.add.at(K, (dofs[:, :, None], dofs[:, None, :]), local)
    free = np.arange(4, loads.size)
    u = np.zeros_like(loads)
    u[free] = np.linalg.solve(K[np.ix_(free, free)], loads[free])
    return u, stiffness / length * np.sum(direction * u[dofs], axis=1)


@program(lambda rng: (rng.normal(size=(100, 2)).cumsum(axis=0), 0.1))
def kalman_tracker(measurements, dt):
    F = np.array([[1, 0, dt, 0], [0, 1, 0, dt], [0, 0, 1, 0], [0, 0, 0, 1]])
    H = np.eye(2, 4)
    Q, R = 0.01 * np.eye(4), 0.5 * np.eye(2)
    x, P = np.zeros(4), np.eye(4)
    track = np.zeros((len(measurements), 4))
    for k, z in enumerate(measurements):
        x = F @ x
        P = F @ P @ F.T + Q
        gain = P @ H.T @ np.linalg.inv(H @ P @ H.T + R)
        x = x + gain @ (z - H @ x)
        P = (np.eye(4) - gain @ H) @ P
        track[k] = x
    return track


@program(lambda rng: (*rng.random((2, 300)), 3 + rng.random(300), rng.normal(size=300)))
def thomas_algorithm(lower, upper, diagonal, rhs):
    n = len(rhs)
    b, d = diagonal.copy(), rhs.copy()
    for i in range(1, n):
        w = lower[i] / b[i - 1]
        b[i] -= w * upper[i - 1]
        d[i] -= w * d[i - 1]
    x = np.empty(n)
    x[-1] = d[-1] / b[-1]
    for i in range(n - 2, -1, -1):
        x[i] = (d[i] - upper[i] * x[i + 1]) / b[i]
    return x


def positive_definite_system(rng):
    root = rng.normal(size=(500, 500))
    return root @ root.T / 500 + np.eye(500), rng.normal(size=500)


@program(positive_definite_system)
def conjugate_gradient(A, b, tolerance=1e-8):
    x = np.zeros_like(b)
    r = b - A.dot(x)
    p = r.copy()
    rs_old = np.dot(r, r)
    for _ in range(len(b)):
        Ap = A.dot(p)
        alpha = rs_old / np.dot(p, Ap)
        x += alpha * p
        r -= alpha * Ap
        rs_new = np.dot(r, r)
        if np.sqrt(rs_new) < tolerance:
            break
        p = r + (rs_new / rs_old) * p
        rs_old = rs_new
    return x


@program(lambda rng: (np.linspace(-2, 0.6, 400) + rng.random() / 99, np.linspace(-1.2, 1.2, 300)))
def mandelbrot(xs, ys, iterations=30):
    X, Y = np.meshgrid(xs, ys)
    c = X + 1j * Y
    z = np.zeros_like(c)
    counts = np.zeros(c.shape, dtype=int)
    for _ in range(iterations):
        alive = np.abs(z) <= 2
        z[alive] = z[alive] ** 2 + c[alive]
        counts += alive
    return counts
