import logging

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter

from geomoe import InputError
from geomoe.features.columns import ColumnEncoding, encode_columns, plan_columns
from geomoe.io.reading import read_table

SAVED = TypeAdapter(list[ColumnEncoding])
TIMES = pd.Series(pd.date_range("1969-11-20 03:04", periods=60, freq="12345min"))
MONTHS = pd.Series(pd.date_range("2019-01-01", periods=60, freq="MS"))
DAY_FIRST, MONTH_FIRST, ISO = "%d/%m/%Y", "%m/%d/%Y", "%Y-%m-%d"


def table(cells):
    return read_table(pd.DataFrame({"seen": cells}))


def encoded(fitted, applied=None):
    saved = SAVED.validate_json(SAVED.dump_json(plan_columns(table(fitted), ()).encodings))
    return encode_columns(table(fitted if applied is None else applied), saved).toarray()


def expected(times):
    seconds, at = (times - times[0]).dt.total_seconds(), times.dt
    day = (at.hour + at.minute / 60) / 24
    phases = [(at.day_of_year - 1 + day) / (365 + at.is_leap_year), (at.day_of_week + day) / 7, day]
    waves = [wave(2 * np.pi * phase) for phase in phases for wave in (np.sin, np.cos)]
    return np.column_stack([(seconds - seconds.mean()) / seconds.std(ddof=0), *waves])


@pytest.mark.parametrize(
    "form",
    [
        None,
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d-%b-%Y %H:%M:%S UTC",
        "%B %d, %Y %H:%M",
        "%a, %d %b %Y %H:%M:%S +0000",
    ],
)
def test_the_time_and_its_cycles(form):
    cells = TIMES.dt.strftime(form) if form else TIMES
    np.testing.assert_allclose(encoded(cells), expected(TIMES), atol=1e-9)


@pytest.mark.parametrize(("step", "width"), [("YS", 1), ("MS", 3), ("7D", 3), ("D", 5), ("h", 7)])
def test_only_cycles_that_vary(step, width):
    assert encoded(pd.date_range("2020-01-01", periods=30, freq=step)).shape == (30, width)


def test_the_time_is_in_utc_and_the_cycles_are_local():
    features = encoded(
        ["2024-03-01T12:00+00:00", "2024-03-01T18:00+06:00", "1 Mar 2024 6:00 -0800"]
    )
    np.testing.assert_allclose(features[:, 0], np.array([-1, -1, 2]) / 2**0.5, atol=1e-6)
    np.testing.assert_allclose(features[:, 1:], [[0, -1], [-1, 0], [1, 0]], atol=1e-9)
    zoned = TIMES.dt.tz_localize("Etc/GMT-9")
    np.testing.assert_allclose(encoded(zoned), expected(TIMES), atol=1e-9)


@pytest.mark.parametrize("gap", [None, "N/A", "unknown", "2020-02-30"])
def test_blanks_are_flagged(gap):
    features = encoded([*TIMES.astype(str), gap])
    np.testing.assert_allclose(features[:-1, :-1], expected(TIMES), atol=1e-9)
    assert features[-1].tolist() == [0] * 7 + [1]


def test_a_stand_in_for_never_does_not_set_the_scale():
    features = encoded([*TIMES.astype(str), "9999-12-31"])
    np.testing.assert_allclose(features[:, 0], [*expected(TIMES)[:, 0], 10], atol=1e-9)


@pytest.mark.parametrize(
    "cells", [["99/99/2024", "98/98/2024"], ["2024-01-01 morning", "2024-01-02 evening"]]
)
def test_unreadable_dates_are_left_out_with_the_fix(caplog, cells):
    caplog.set_level(logging.INFO)
    assert not plan_columns(table(cells), ()).encodings
    assert "write them like 2024-12-31" in caplog.text


def test_the_order_of_training_holds_for_new_rows():
    fitted = TIMES.dt.strftime("%d/%m/%Y")
    np.testing.assert_array_equal(encoded(fitted, ["01/02/1970"]), encoded(fitted, ["1970-02-01"]))


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (["1971-06-01"], None),
        (["2024-01-01"], "against 1969-11-20 to 1971-04-09"),
        (["01/02/1970", *["1970-03-01"] * 9], "unclear or cannot be read"),
        ([19700101, *["1970-03-01"] * 9], "unclear or cannot be read"),
        ([None, "1970-01-01"], "Far blanker"),
    ],
)
def test_dates_unlike_those_of_training_get_a_warning(caplog, cells, warning):
    encoded(TIMES, cells)
    assert warning in caplog.text if warning else not caplog.messages


@pytest.mark.parametrize("day", [1, 5, 12])
@pytest.mark.parametrize("form", [DAY_FIRST, MONTH_FIRST, "%d.%m.%Y", "%m-%d-%Y %H:%M"])
@pytest.mark.parametrize("count", [9, 60])
def test_monthly_dates_are_read_as_monthly(count, form, day):
    months = MONTHS[:count] + pd.Timedelta(days=day - 1)
    np.testing.assert_allclose(
        encoded(months.dt.strftime(form)), expected(months)[:, :3], atol=1e-9
    )


@pytest.mark.parametrize(
    "form", ["%d/%m/%y", "%m/%d/%y", "%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%Y", "%b-%y"]
)
def test_other_spellings_of_months(form):
    np.testing.assert_allclose(
        encoded(MONTHS.dt.strftime(form)), expected(MONTHS)[:, :3], atol=1e-9
    )


@pytest.mark.parametrize("write", [lambda q: q, str, lambda q: f"Q{q.quarter} {q.year}"])
def test_quarters(write):
    starts = MONTHS[::3]
    cells = [write(quarter) for quarter in starts.dt.to_period("Q")]
    np.testing.assert_allclose(encoded(cells), expected(starts)[:, :3], atol=1e-9)


@pytest.mark.parametrize(
    "cells",
    [
        [f"{year}-{year % 100 + 1:02}" for year in range(2001, 2013)],
        ["2008-09", "2009-10", "2010-11", "2011-12"],
        ["2008/09", "2009/10"],
        ["Jan-05", "Mar-31", "Jul-14"],
        ["market-21", "market-22"],
        ["10.12.25", "10.11.14", "11.10.20", "10.12.13", "11.10.22"],
    ],
    ids=["seasons", "seasons like months", "with slashes", "days", "codes", "versions"],
)
def test_what_only_resembles_dates_is_a_category(cells):
    assert [column.kind for column in plan_columns(table(cells * 2), ()).encodings] == ["category"]


@pytest.mark.parametrize(
    ("times", "form"),
    [
        (MONTHS + pd.offsets.MonthEnd(), "%d/%m/%y"),
        (pd.Series(pd.date_range("2002-01-01", periods=200, freq="41D")), "%m/%d/%y"),
    ],
)
def test_years_of_two_digits_that_must_come_last(times, form):
    np.testing.assert_array_equal(encoded(times.dt.strftime(form)), encoded(times))


@pytest.mark.parametrize(
    "times", [MONTHS, MONTHS + pd.Timedelta(days=14), MONTHS[0] + (TIMES - TIMES[0])]
)
def test_a_year_that_may_come_first_is_refused(times):
    with pytest.raises(InputError, match=r"'seen' holds dates such as '19-01-.*first or last"):
        encoded(times.dt.strftime("%y-%m-%d"))


@pytest.mark.parametrize("applied", [DAY_FIRST, MONTH_FIRST, ISO])
@pytest.mark.parametrize("fitted", [DAY_FIRST, MONTH_FIRST, ISO])
@pytest.mark.parametrize("times", [TIMES, MONTHS, MONTHS[:12]], ids=["any", "years", "one year"])
def test_new_rows_may_have_another_order(times, fitted, applied):
    result = encoded(times.dt.strftime(fitted), times.dt.strftime(applied))
    np.testing.assert_array_equal(result, encoded(times.dt.strftime(ISO)))


@pytest.mark.parametrize("applied", [DAY_FIRST, MONTH_FIRST, ISO])
def test_any_day_may_follow_years_of_monthly_dates(applied):
    days = pd.Series(pd.date_range("2023-01-01", periods=50, freq="9D"))
    result = encoded(MONTHS.dt.strftime(DAY_FIRST), days.dt.strftime(applied))
    np.testing.assert_array_equal(result, encoded(MONTHS, days))


@pytest.mark.parametrize("applied", [MONTH_FIRST, ISO])
def test_new_rows_that_show_monthly_dates_to_have_been_daily_are_refused(applied):
    days = pd.Series(pd.date_range("2024-01-01", periods=25))
    with pytest.raises(InputError, match="taken as day 1 of each month, which these put in doubt"):
        encoded(days[:12].dt.strftime(MONTH_FIRST), days.dt.strftime(applied))


@pytest.mark.parametrize("applied", [DAY_FIRST, MONTH_FIRST, ISO])
def test_dates_of_unknown_order_keep_their_year_and_mean_the_same_in_any_order(applied):
    times = MONTHS + pd.to_timedelta(np.random.default_rng(0).integers(0, 12, 60), "D")
    result = encoded(times.dt.strftime(DAY_FIRST), times.dt.strftime(applied))
    np.testing.assert_array_equal(result, encoded(times.dt.strftime(MONTH_FIRST)))
    by_year = result[:, 0].reshape(5, 12)
    assert (by_year.max(axis=1)[:-1] < by_year.min(axis=1)[1:]).all()


def test_cells_that_disagree_keep_their_dates():
    result = encoded(["25/12/2023", "12/25/2023", "01/02/2024", "02/01/2024"])
    assert result[:, 0].tolist() == [-1, -1, 1, 1]


def test_one_mistyped_date_does_not_unsettle_the_order():
    result = encoded([*TIMES.dt.strftime("%d/%m/%Y %H:%M"), "12/25/1970 00:00"])
    np.testing.assert_allclose(result[:-1, :-1], expected(TIMES), atol=1e-9)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/1970", "03/04/1970"], "order of day and month is unclear, such as '01/02/1970'"),
        (["25/02/1970", "02/25/1970", "03/04/1970"], "unclear, such as '03/04/1970'"),
        ([19700101, 19700102], "no dates, such as '19700101'"),
        (["soon"], "no dates"),
    ],
)
def test_new_dates_that_cannot_be_read_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        encoded(TIMES, cells)
