"""What leaving out each row does to quadratic forms in a complex resolvent."""

from sigmahat._kernels.jit import reordering_kernel
from sigmahat._support.types import FloatArray


@reordering_kernel
def add_left_out(forms: FloatArray, shares: FloatArray, sums: FloatArray) -> None:
    """Add ``q / (1 - q)`` and ``share * s / (1 - q)`` over the rows to `sums`.

    A row of `forms`, of shape (n, 4, m), has the real parts of q and s, and then their
    imaginary parts. `sums` has shape (4, m), and the same order.
    """
    for i in range(len(forms)):
        for k in range(forms.shape[2]):
            q = complex(forms[i, 0, k], forms[i, 2, k])
            s = complex(forms[i, 1, k], forms[i, 3, k])
            scale = 1 / ((1 - q.real) ** 2 + q.imag**2)
            gain = complex((1 - q.real) * scale, q.imag * scale)
            first, second = q * gain, s * gain
            sums[0, k] += first.real
            sums[1, k] += shares[i] * second.real
            sums[2, k] += first.imag
            sums[3, k] += shares[i] * second.imag
