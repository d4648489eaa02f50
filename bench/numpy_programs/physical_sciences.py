"""Physics, chemistry, astronomy and the earth."""

import numpy as np
from catalog import program


@program(lambda rng: (rng.normal(size=(400, 3)), rng.normal(size=(400, 3)), rng.random(400), 1e-3))
def galaxy_leapfrog(pos, vel, mass, dt, steps=5, softening=0.1):
    def acceleration(pos):
        dr = pos[np.newaxis, :, :] - pos[:, np.newaxis, :]
        inv_r3 = (np.sum(dr**2, axis=2) + softening**2) ** -1.5
        return np.sum(dr * (inv_r3 * mass)[:, :, np.newaxis], axis=1)

    acc = acceleration(pos)
    for _ in range(steps):
        vel += 0.5 * dt * acc
        pos += dt * vel
        acc = acceleration(pos)
        vel += 0.5 * dt * acc
    return 0.5 * np.sum(mass * np.sum(vel**2, axis=1))


def jittered_lattice(rng):
    cells = np.stack(np.meshgrid(*[np.arange(8.0)] * 3), axis=-1).reshape(-1, 3)
    return 1.1 * cells + rng.normal(0, 0.03, cells.shape), 8.8


@program(jittered_lattice)
def lennard_jones(positions, box, cutoff=2.5):
    rij = positions[:, None, :] - positions[None, :, :]
    rij -= box * np.round(rij / box)
    r2 = np.einsum("ijk,ijk->ij", rij, rij)
    np.fill_diagonal(r2, np.inf)
    inv6 = np.where(r2 < cutoff**2, 1.0 / r2**3, 0.0)
    energy = 2.0 * np.sum(inv6**2 - inv6)
    magnitude = 24.0 * (2.0 * inv6**2 - inv6) / r2
    return energy, (magnitude[:, :, None] * rij).sum(axis=1)


def wave_packet(rng):
    x = np.linspace(-20, 20, 4096)
    return np.exp(-((x - rng.random()) ** 2) + 2j * x), 0.05 * x**2, x[1] - x[0], 0.005


@program(wave_packet)
def split_step_schrodinger(psi, potential, dx, dt, steps=20):
    k = 2 * np.pi * np.fft.fftfreq(psi.size, d=dx)
    half_kick = np.exp(-0.5j * potential * dt)
    drift = np.exp(-0.5j * k**2 * dt)
    for _ in range(steps):
        psi = half_kick * np.fft.ifft(drift * np.fft.fft(half_kick * psi))
    density = np.abs(psi) ** 2
    return density / np.trapezoid(density, dx=dx)


@program(lambda rng: (rng.choice([-1, 1], (256, 256)), rng.random((4, 2, 256, 256)), 0.44))
def ising_checkerboard(spins, uniforms, beta):
    i, j = np.indices(spins.shape)
    for sweep in range(len(uniforms)):
        for colour in (0, 1):
            neighbours = (
                np.roll(spins, 1, 0) + np.roll(spins, -1, 0) + np.roll(spins, 1, 1)
            ) + np.roll(spins, -1, 1)
            delta = 2 * spins * neighbours
            flip = ((i + j) % 2 == colour) & (uniforms[sweep, colour] < np.exp(-beta * delta))
            spins[flip] *= -1
    return np.abs(spins.mean())


def light_curve(rng):
    t = np.sort(rng.uniform(0, 100, 600))
    return t, np.sin(1.7 * t) + rng.normal(0, 0.3, t.size), np.linspace(0.1, 5, 500)


@program(light_curve)
def lomb_scargle(t, y, omegas):
    y = y - y.mean()
    phase = np.outer(omegas, t)
    tau = np.arctan2(np.sin(2 * phase).sum(axis=1), np.cos(2 * phase).sum(axis=1)) / 2
    c, s = np.cos(phase - tau[:, None]), np.sin(phase - tau[:, None])
    power = np.dot(c, y) ** 2 / np.sum(c**2, axis=1) + np.dot(s, y) ** 2 / np.sum(s**2, axis=1)
    power /= 2 * np.var(y, ddof=1)
    return power, omegas[np.argmax(power)]


@program(lambda rng: (rng.uniform(1500, 3000, (300, 300)), rng.normal(size=30), 5.0, 5e-4))
def seismic_shot(velocity, wavelet, dx, dt):
    nz, nx = velocity.shape
    p_old, p = np.zeros_like(velocity), np.zeros_like(velocity)
    record = np.empty((len(wavelet), nx), dtype=velocity.dtype)
    courant = (velocity * dt / dx) ** 2
    for it in range(len(wavelet)):
        lap = np.zeros_like(p)
        lap[1:-1, 1:-1] = p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2]
        lap[1:-1, 1:-1] -= 4 * p[1:-1, 1:-1]
        p_new = 2 * p - p_old + courant * lap
        p_new[nz // 20, nx // 2] += wavelet[it]
        record[it] = p_new[2]
        p_old, p = p, p_new
    return record, p


def temperatures_with_gaps(rng):
    field = rng.normal(288, 5, (240, 36, 72))
    field[rng.random(field.shape) < 0.05] = np.nan
    return field, np.linspace(-87.5, 87.5, 36)


@program(temperatures_with_gaps)
def climate_anomalies(temperature, latitude):
    by_month = temperature.reshape(-1, 12, *temperature.shape[1:])
    anomaly = (by_month - np.nanmean(by_month, axis=0)).reshape(temperature.shape)
    weights = np.cos(np.deg2rad(latitude))
    series = np.average(np.nanmean(anomaly, axis=2), axis=1, weights=weights)
    slope, _ = np.polyfit(np.arange(series.size) / 120, series, 1)
    return np.convolve(series, np.ones(12) / 12, mode="valid"), slope, np.nanstd(anomaly, axis=0)


@program(lambda rng: (rng.normal(size=(700, 700)).cumsum(0).cumsum(1), 30.0))
def hillshade(elevation, cell, azimuth=315.0, altitude=45.0):
    dz_dy, dz_dx = np.gradient(elevation, cell)
    slope = np.arctan(np.hypot(dz_dx, dz_dy))
    aspect = np.arctan2(dz_dy, -dz_dx)
    zenith, bearing = np.radians(90 - altitude), np.radians(450 - azimuth)
    shade = np.cos(zenith) * np.cos(slope)
    shade += np.sin(zenith) * np.sin(slope) * np.cos(bearing - aspect)
    return np.clip(255 * shade, 0, 255).astype(np.uint8)
