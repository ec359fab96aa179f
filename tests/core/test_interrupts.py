"""Ctrl-C within compiled code."""

import pytest

from firmon.core.interrupts import plain_interrupts


@pytest.mark.parametrize(
    ("cause", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (ValueError, SystemError)]
)
def test_only_an_interrupt_is_taken_out_of_numbas_errors(cause, raised):
    inner = SystemError()
    inner.__cause__ = cause()
    with pytest.raises(raised), plain_interrupts():
        raise SystemError from inner
