"""Costs as ad networks export them, and calendars as people write them."""

import pytest

from gamepay_cli.engine.money_inputs import read_calendar
from gamepay_cli.errors import DataError
from gamepay_cli.job import open_job

DAYS = "2025-03-14", "2025-03-15"


def daily(*rows):
    return [row.replace("DAY", day) for day in DAYS for row in rows]


META = "Reporting starts,Reporting ends,Campaign name,Amount spent (USD),Link clicks"
EXPORTS = {
    "Meta": [META, *daily('DAY,DAY,A,"1,200.50",3')],
    "Meta, with its total": [META, "2025-03-14,2025-03-15,,2401,6", *daily("DAY,DAY,A,1200.5,3")],
    "Meta, for a period": [META, "2025-03-14,2025-03-15,A,2401,6"],
    "Meta, by day": [f"Day,{META}", *daily("DAY,2025-03-14,2025-03-15,A,1200.5,3")],
    "Meta's API": [
        "date_start,date_stop,campaign_name,spend,account_currency",
        *daily("DAY,DAY,A,1200.5,USD"),
    ],
    "Google Ads": [
        "Campaign report",
        '"March 14, 2025 - March 15, 2025"',
        "Day,Campaign,Currency code,Cost,Impr.,Conv. value,Avg. CPC",
        *daily("DAY,A,USD,1200.50,1,1,1", "DAY,Total: Account,USD,1200.50,1,1,1"),
    ],
    "TikTok": [
        "By Day,Campaign name,Cost (USD),Clicks (destination),Complete payment",
        *daily("DAY,A,1200.5,1,1"),
        "Total of 2 results,-,2401,2,2",
    ],
    "Apple Search Ads": [
        "Date,Campaign Name,Spend,Avg CPT,Taps,TTR,CR,New Downloads",
        *daily("DAY,A,1200.5,1,1,1,1,1"),
    ],
    "Apple's API": [
        "date,campaignName,localSpend.amount,localSpend.currency,taps",
        *daily("DAY,A,1200.5,USD,1"),
    ],
    "Unity": ["timestamp,campaign,starts,views,spend", *daily("DAYT00:00:00.000Z,A,1,1,1200.5")],
    "AppLovin": ["day,campaign,conversions,cost,sales_3d,roas_3d", *daily("DAY,A,1,1200.5,1,1")],
    "AppsFlyer": [
        "Date,Media Source (pid),Total Revenue,Total Cost,ROI,af_purchase (Event counter)",
        *daily("DAY,A,1,1200.5,1,1", "DAY,Organic,1,N/A,N/A,1"),
    ],
    "Adjust": ["day,partner_name,network_cost,network_ecpi", *daily("DAY,A,1200.5,1")],
}


@pytest.mark.parametrize("name", EXPORTS)
def test_a_networks_export_gives_each_days_cost_once(gamepay, tmp_path, name):
    (tmp_path / "export.csv").write_text("\n".join([*EXPORTS[name], ""]))
    gamepay("ingest", "export.csv", "--table", "costs")
    with open_job("gamepay-workspace") as job:
        rows = job.workspace.tables.read("costs").sort("time")
    assert [(str(x["time"].date()), x["amount"]) for x in rows.to_dicts()] == [
        (day, 1200.5) for day in DAYS
    ]
    assert rows.drop("time", "amount", "currency").rows() == [("A",)] * 2
    assert rows["currency"][0] == ("USD" if "USD" in "".join(EXPORTS[name]) else None)


def test_the_cost_of_a_whole_quarter_is_refused(gamepay, tmp_path):
    (tmp_path / "export.csv").write_text(f"{META}\n2025-01-01,2025-03-31,A,2401,6\n")
    assert "by day" in gamepay("ingest", "export.csv", "--table", "costs", code=3).message


@pytest.mark.parametrize(
    ("title", "cell", "days"),
    [
        ("finish", "2025-03-16", 3),
        ("discount", "30%", 1),
        ("bis", "2025-03-16", None),
        ("bis", "16 March 2025", None),
        ("duration", "3", None),
    ],
)
def test_a_sales_end_is_read_or_asked_for(tmp_path, title, cell, days):
    (path := tmp_path / "sales.csv").write_text(f"start,{title},name\n2025-03-14,{cell},spring\n")
    if days:
        assert len(read_calendar(str(path))) == days
    else:
        with pytest.raises(DataError, match=f"'{title}' may tell"):
            read_calendar(str(path))


def test_a_calendar_with_no_known_start_is_told_the_titles(tmp_path):
    (path := tmp_path / "sales.csv").write_text("Campaign Date,Sale\n2025-03-14,spring\n")
    with pytest.raises(DataError, match=r"gives the start\..*Campaign Date.*Title the columns"):
        read_calendar(str(path))
