import pytest

from hicsr_plugin import InputError
from hicsr_plugin.call.options import read_priors


@pytest.mark.parametrize("mark", ["\t", ",", "; ", "  "])
def test_priors_are_read_by_their_header(saved, mark):
    content = '\ufeff# mine\r\nSD|coefficient|"component"|mean\r\n\r\n0.5|gc|signal|-2\r\n'
    assert read_priors(saved("a", content.replace("|", mark))) == {("signal", "gc"): (-2, 0.5)}


@pytest.mark.parametrize(
    "row", ["noise,gc,1,0", "noise,gc,1", "noise,gc,0,5,1", "noise,te,1,1", "Total,,1,1"]
)
def test_a_wrong_prior_names_its_line(saved, row):
    with pytest.raises(InputError, match="line 3"):
        read_priors(saved("a", f"component,coefficient,mean,sd\nnoise,te,0,1\n{row}\n"))
