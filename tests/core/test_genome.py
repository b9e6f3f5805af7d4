import pytest

from hicsr_plugin import InputError


@pytest.mark.parametrize(
    "region",
    ["chr1:1,000-2,500", "1:1kb-2.5kb", "chr1:1-3kb", "chr1:0.001Mb-3000", "CHR1:1999-2001"],
)
def test_regions_are_read_as_people_type_them(six_bins, region):
    found = six_bins.genome.region(region)
    assert (found.chromosome.name, found.start, found.stop) == ("chr1", 1, 3)


@pytest.mark.parametrize(
    ("region", "message"),
    [
        ("chr1:5kb-9kb", "spans 0 to 3,500"),
        ("chr1:7", "cannot read"),
        ("chr9:1-5", "no chromosome"),
    ],
)
def test_a_wrong_region_says_why(six_bins, region, message):
    with pytest.raises(InputError, match=message):
        six_bins.genome.region(region)


@pytest.mark.parametrize("names", [["1"], [1], "CHR1", ["chr1", "1"]])
def test_chromosomes_are_chosen_in_any_usual_spelling(six_bins, names):
    assert [one.name for one in six_bins.genome.select(names)] == ["chr1"]
