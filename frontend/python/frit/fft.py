"""Fourier transforms of any length, as in `torch.fft`."""

from frit import _ops

fft = _ops.fft_fft
fft2 = _ops.fft_fft2
fftn = _ops.fft_fftn
ifft = _ops.fft_ifft
ifft2 = _ops.fft_ifft2
ifftn = _ops.fft_ifftn
rfft = _ops.fft_rfft
rfft2 = _ops.fft_rfft2
rfftn = _ops.fft_rfftn
irfft = _ops.fft_irfft
irfft2 = _ops.fft_irfft2
irfftn = _ops.fft_irfftn
hfft = _ops.fft_hfft
hfft2 = _ops.fft_hfft2
hfftn = _ops.fft_hfftn
ihfft = _ops.fft_ihfft
ihfft2 = _ops.fft_ihfft2
ihfftn = _ops.fft_ihfftn
fftfreq = _ops.fft_fftfreq
rfftfreq = _ops.fft_rfftfreq
fftshift = _ops.fft_fftshift
ifftshift = _ops.fft_ifftshift
