//! What each exercise should give, and what to say when it does not.

pub struct Exercise {
    name: &'static str,
    pub view: View,
    /// As `Debug` prints them, in any order.
    pub rows: &'static [&'static str],
    /// For a wrong result that has the sign of no known mistake.
    pub hint: &'static str,
    pub mistakes: &'static [(Sign, &'static str)],
}

/// How much of a row counts.
pub enum View {
    Elements,
    Windows,
    Panes,
}

/// What gives a mistake away.
pub enum Sign {
    /// This row is there, or is there too often.
    Extra(&'static str),
    /// All is right, but for this row.
    OnlyExtra(&'static str),
    /// All is right, but for the lack of this row.
    OnlyMissing(&'static str),
}

pub fn find(name: &str) -> Option<&'static Exercise> {
    EXERCISES.iter().find(|it| it.name == name)
}

static EXERCISES: &[Exercise] = &[
    Exercise {
        name: "1.1",
        view: View::Elements,
        rows: &[r#""Harbour""#, r#""Market""#, r#""Park""#],
        hint: "Give `p.create` an array of the three names, each made a `String`.",
        mistakes: &[],
    },
    Exercise {
        name: "1.2",
        view: View::Elements,
        rows: &["280", "475", "550", "235"],
        hint: "Use `map`, with a closure from a trip's minutes to its cents.",
        mistakes: &[(
            Sign::Extra("180"),
            "Add the 100 cents for unlocking the bike.",
        )],
    },
    Exercise {
        name: "1.3",
        view: View::Elements,
        rows: &[
            r#""Harbour -> Market""#,
            r#""Market -> University""#,
            r#""Harbour -> University""#,
            r#""Market -> Harbour""#,
            r#""Park -> Park""#,
            r#""University -> Market""#,
            r#""University -> Harbour""#,
            r#""University -> Park""#,
            r#""Harbour -> Harbour""#,
            r#""Harbour -> Park""#,
            r#""Park -> Depot""#,
            r#""Market -> Harbour""#,
        ],
        hint: r#"`format!("{} -> {}", a, b)` puts a space on each side of the arrow."#,
        mistakes: &[(
            Sign::Extra(r#""Depot -> Park""#),
            "The stations are the wrong way round: `from` comes first.",
        )],
    },
    Exercise {
        name: "2.1",
        view: View::Elements,
        rows: &["5", "7", "11"],
        hint: "First `filter` by the minutes, and then `map` to the id.",
        mistakes: &[(
            Sign::OnlyExtra("3"),
            "Trip 3 took exactly 30 minutes, which is not over the limit.",
        )],
    },
    Exercise {
        name: "2.2",
        view: View::Elements,
        rows: &[r#""flat tyre""#, r#""bell""#, r#""bell""#, r#""seat""#],
        hint: "Split at `;`, then trim and lower each part, and then drop the empty ones.",
        mistakes: &[
            (
                Sign::Extra(r#"" bell""#),
                "`trim()` removes the spaces around a part.",
            ),
            (
                Sign::Extra(r#""""#),
                "Splitting can give empty parts. Drop those that are empty once trimmed.",
            ),
        ],
    },
    Exercise {
        name: "2.3",
        view: View::Elements,
        rows: &[r#""n/a""#, r#""-4%""#, r#""300%""#],
        hint: "Parse as `u8`, and give the `element` of each dead letter.",
        mistakes: &[(
            Sign::Extra(r#""87%""#),
            "`87%` is not a number until `trim_end_matches('%')` has taken off its sign.",
        )],
    },
    Exercise {
        name: "2.4",
        view: View::Elements,
        rows: &["(5, 30)", "(5, 60)", "(7, 30)", "(11, 30)"],
        hint: "Loop over `(30..trip.minutes).step_by(30)`, and emit each time round.",
        mistakes: &[(
            Sign::OnlyExtra("(3, 30)"),
            "Trip 3 ended at 30 minutes. `a..b` leaves out `b`, and `a..=b` does not.",
        )],
    },
    Exercise {
        name: "3.1",
        view: View::Elements,
        rows: &[
            r#"("ana", 39)"#,
            r#"("ben", 66)"#,
            r#"("cho", 38)"#,
            r#"("dev", 99)"#,
            r#"("eli", 25)"#,
            r#"("fay", 1)"#,
        ],
        hint: "Make pairs of rider and minutes, and sum for each key.",
        mistakes: &[],
    },
    Exercise {
        name: "3.2",
        view: View::Elements,
        rows: &[
            r#"("Harbour", 3)"#,
            r#"("Market", 3)"#,
            r#"("Park", 1)"#,
            r#"("University", 3)"#,
        ],
        hint: "Make pairs of `from` and rider, drop the repeats, and count for each key.",
        mistakes: &[(
            Sign::Extra(r#"("Park", 2)"#),
            "That counts trips: dev left Park twice. Use `distinct` before counting.",
        )],
    },
    Exercise {
        name: "3.3",
        view: View::Elements,
        rows: &[
            r#"("Centre", 2)"#,
            r#"("North", 5)"#,
            r#"("Waterfront", 4)"#,
            r#"("unknown", 1)"#,
        ],
        hint: "Key the trips by `to`, join them with the districts, and count by district.",
        mistakes: &[(
            Sign::OnlyMissing(r#"("unknown", 1)"#),
            "`join` drops a trip whose station has no district. `left_join` keeps it.",
        )],
    },
    Exercise {
        name: "3.4",
        view: View::Elements,
        rows: &[
            r#"("ana", 9)"#,
            r#"("ben", 16)"#,
            r#"("cho", 22)"#,
            r#"("dev", 29)"#,
            r#"("eli", 3)"#,
            r#"("fay", 0)"#,
        ],
        hint: "Keep the least and the greatest so far, in `add` and in `merge` alike.",
        mistakes: &[(
            Sign::Extra(r#"("fay", 1)"#),
            "A least value that starts at 0 stays there. Start it at `u32::MAX`.",
        )],
    },
    Exercise {
        name: "4.1",
        view: View::Windows,
        rows: &[
            "08:00-08:30 3",
            "08:30-09:00 3",
            "09:00-09:30 3",
            "09:30-10:00 1",
            "10:00-10:30 1",
            "10:30-11:00 1",
        ],
        hint: r#"Set the timestamps, use `Window::fixed("30m")`, and then count."#,
        mistakes: &[(
            Sign::Extra("global 12"),
            "The count is of all time. Put `window_into` before it.",
        )],
    },
    Exercise {
        name: "4.2",
        view: View::Windows,
        rows: &["08:00-09:00 4", "09:00-10:00 5", "10:00-11:00 3"],
        hint: "A trip's timestamp here is `started` plus its minutes, as a `Duration`.",
        mistakes: &[(
            Sign::Extra("08:00-09:00 6"),
            "Those trips started in that hour. Add 60 seconds for each of a trip's minutes.",
        )],
    },
    Exercise {
        name: "4.3",
        view: View::Windows,
        rows: &[
            "07:00-09:00 154",
            "08:00-10:00 222",
            "09:00-11:00 114",
            "10:00-12:00 46",
        ],
        hint: "`Window::sliding` takes the size first, and then the period. Sum the minutes.",
        mistakes: &[],
    },
    Exercise {
        name: "4.4",
        view: View::Windows,
        rows: &[
            r#"08:02-09:31 ("ana", 2)"#,
            r#"08:10-10:00 ("ben", 2)"#,
            r#"08:24-10:12 ("cho", 2)"#,
        ],
        hint: "Sessions are for each key, so the rider has to be what you count by.",
        mistakes: &[(
            Sign::Extra(r#"09:20-10:20 ("fay", 1)"#),
            "Filter out the outings of one trip, after counting.",
        )],
    },
    Exercise {
        name: "5.1",
        view: View::Elements,
        rows: &[
            r#"("Harbour", 20)"#,
            r#"("Market", 15)"#,
            r#"("University", 30)"#,
        ],
        hint: "The column `Station Name` fills a field `station_name`.",
        mistakes: &[(
            Sign::OnlyMissing(r#"("Market", 15)"#),
            "Market has exactly 15 docks, which is enough.",
        )],
    },
    Exercise {
        name: "5.2",
        view: View::Elements,
        rows: &["(3, 450)", "(7, 4000)", "(9, 0)"],
        hint: "Read both files with one glob, and sum the cents for each bike.",
        mistakes: &[
            (
                Sign::Extra("(7, 1800)"),
                "That is Monday alone. Use a `*` in the path.",
            ),
            (
                Sign::OnlyMissing("(9, 0)"),
                "Keep the repairs with no price, with `unwrap_or(0)`.",
            ),
        ],
    },
    Exercise {
        name: "5.3",
        view: View::Elements,
        rows: &["3", "5"],
        hint: "`try_read_csv` gives the bad rows second, and each has a `line`.",
        mistakes: &[],
    },
    Exercise {
        name: "5.4",
        view: View::Elements,
        rows: &[
            r#""id,minutes""#,
            r#""2,25""#,
            r#""5,64""#,
            r#""7,41""#,
            r#""9,1""#,
            r#""11,35""#,
        ],
        hint: "Keep the trips whose `member` is false, and make a `Bill` of each.",
        mistakes: &[(
            Sign::Extra(r#""key,value""#),
            "A pair's columns are `key` and `value`. A `Bill` gives them its fields' names.",
        )],
    },
    Exercise {
        name: "6.1",
        view: View::Panes,
        rows: &["08:00-08:10 OnTime 5", "08:00-08:10 Late 7"],
        hint: "Add a 5 before 08:10, a watermark just past 08:10, and a 7 before 08:10.",
        mistakes: &[(
            Sign::Extra("08:00-08:10 OnTime 12"),
            "The 7 is late only if the watermark passes 08:10 before it comes.",
        )],
    },
    Exercise {
        name: "6.2",
        view: View::Panes,
        rows: &[
            "08:00-08:10 OnTime 3",
            "08:00-08:10 Late 4",
            "08:10-08:20 OnTime 1",
        ],
        hint: "Allow 15 minutes of lateness on the window, and let its panes accumulate.",
        mistakes: &[
            (
                Sign::Extra("08:00-08:10 Late 1"),
                "That pane has only the late element. Add `accumulating()`.",
            ),
            (
                Sign::OnlyMissing("08:00-08:10 Late 4"),
                "The late element was dropped. Add `allowed_lateness`.",
            ),
        ],
    },
    Exercise {
        name: "6.3",
        view: View::Panes,
        rows: &[
            "08:00-09:00 Early 2",
            "08:00-09:00 Early 4",
            "08:00-09:00 Early 6",
            "08:00-09:00 OnTime 6",
        ],
        hint: "Give `Trigger::after_watermark()` an `early` trigger that counts to 2.",
        mistakes: &[(
            Sign::Extra("08:00-09:00 Early 2"),
            "Each pane starts from nothing, unless the window is `accumulating()`.",
        )],
    },
    Exercise {
        name: "6.4",
        view: View::Elements,
        rows: &[r#"("Harbour", 3)"#],
        hint: "Add one to `*scope.state`, and emit when it has just become 3.",
        mistakes: &[(
            Sign::Extra(r#"("Harbour", 4)"#),
            "Warn once: when the count is 3, and not whenever it is 3 or more.",
        )],
    },
    Exercise {
        name: "7.1",
        view: View::Elements,
        rows: &[
            r#"(1, "Harbour", Take)"#,
            r#"(1, "Market", Return)"#,
            r#"(2, "Park", Take)"#,
        ],
        hint: "Set aside the bad lines, tidy the names, and then drop the repeats.",
        mistakes: &[(
            Sign::Extra(r#"(1, "Harbour", Take)"#),
            "A repeat is left. Trim the names first, and use `distinct` after that.",
        )],
    },
    Exercise {
        name: "7.2",
        view: View::Elements,
        rows: &[
            r#"("Harbour", -2)"#,
            r#"("Market", 2)"#,
            r#"("University", -1)"#,
        ],
        hint: "Make a take -1 and a return 1, and sum for each station.",
        mistakes: &[
            (
                Sign::Extra(r#"("Park", 0)"#),
                "Leave out the stations that end as they began.",
            ),
            (
                Sign::Extra(r#"("Harbour", 2)"#),
                "The signs are reversed: a take is one bike fewer.",
            ),
        ],
    },
    Exercise {
        name: "7.3",
        view: View::Elements,
        rows: &[
            "(1, 20)", "(1, 25)", "(1, 10)", "(2, 45)", "(2, 20)", "(3, 80)",
        ],
        hint: "Group by bike, sort each group by time, and pair each take with the next event.",
        mistakes: &[],
    },
    Exercise {
        name: "7.4",
        view: View::Windows,
        rows: &[
            r#"08:00-09:00 ("Waterfront", 2)"#,
            r#"08:00-09:00 ("North", 2)"#,
            r#"08:00-09:00 ("Centre", 1)"#,
            r#"09:00-10:00 ("North", 1)"#,
            r#"09:00-10:00 ("Centre", 1)"#,
        ],
        hint: "Look each take's district up in a side input, and count in windows of an hour.",
        mistakes: &[(
            Sign::Extra(r#"08:00-09:00 ("North", 3)"#),
            "That counts returns too. Keep only the takes.",
        )],
    },
    Exercise {
        name: "7.5",
        view: View::Elements,
        rows: &[r#"(3, "Park")"#, r#"(4, "University")"#],
        hint: "On a take, keep the station and set a timer. In `on_timer`, emit them.",
        mistakes: &[
            (
                Sign::Extra(r#"(2, "Park")"#),
                "A return should set no timer.",
            ),
            (
                Sign::Extra(r#"(1, "Museum")"#),
                "That bike came back in time. A return has to `clear_timer`.",
            ),
        ],
    },
];
