import polars as pl
import pytest

from gamepay_cli.campaigns.conditions import parse_condition
from gamepay_cli.errors import UsageError

PLAYERS = pl.DataFrame(
    [
        ("a", "18", "DE", "2000-05-01", "True"),
        ("b", "9", "de ", "2012-01-01T10:00:00Z", "0"),
        ("c", "100.0", "New Zealand", None, "yes"),
        ("d", None, None, "soon", None),
        ("e", "NaN", "unknown", "", ""),
        ("f", "teen", "NA", "2007-03-01", "false"),
    ],
    schema=["id", "age", "Country", "date of birth", "opted_in"],
    orient="row",
)


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("age >= 18", "ac"),
        ("age>=18", "ac"),
        ("age < 18", "b"),
        ("not age < 18", "ac"),
        ("age = 100", "c"),
        ("age != 9", "ac"),
        ("age not in (9, 18)", "c"),
        ("age not in (9, adult)", "acf"),
        ("country != true", ""),
        ("age = '100'", ""),
        ("country == de", "ab"),
        ("country != DE", "cf"),
        ("country in (DE, 'New Zealand')", "abc"),
        ('country NOT IN ["DE"]', "cf"),
        ("age > 50 or country = DE and age < 10", "bc"),
        ("(age > 50 or country = DE) and age < 10", "b"),
        ("not (age > 50 or country = NA)", "ab"),
        ("'date of birth' <= 2007-03-01", "af"),
        ("opted_in = true", "ac"),
        ("opted_in != true", "bf"),
    ],
)
def test_only_players_known_to_fit_pass(text, ids):
    condition, _ = parse_condition(text, PLAYERS.columns)
    assert "".join(PLAYERS.filter(condition)["id"]) == ids


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected an attribute"),
        ("age", "expected `=`"),
        ("age => 18", "found '=>'"),
        ("age >= adult", "a number or a date"),
        ("age >= 18 && country = DE", "found '&'"),
        ("country = 'DE", "expected a value"),
        ("(age > 1", r"expected `\)`"),
        ("height > 1", "no attribute 'height'. Attributes: id, age"),
        ("print('x')", "no attribute 'print'"),
        ("(" * 500, "nested"),
        ("x" * 30_000, "longer than"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_condition_is_explained(text, message):
    with pytest.raises(UsageError, match=message):
        parse_condition(text, PLAYERS.columns)
