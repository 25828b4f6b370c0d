
// Four of the queries in SQL, as a cell that follows `queries.rs`.

const BID_TIME: &str = "to_timestamp_millis(time)";

fn sql_query(number: u32, events: PCollection<Event>) -> PCollection<Answer> {
    // As in `with_window_start`.
    let start = "CAST(window_start AS BIGINT) / 1000 + 10000";
    let timed = |table| format!("(SELECT *, {BID_TIME} AS ts FROM {table})");
    let windows = |function, table, lengths| {
        format!("TABLE({function}({}, DESCRIPTOR(ts), {lengths}))", timed(table))
    };
    let ten = "INTERVAL '10' SECOND";
    // The greatest pair of a figure and an auction is the greatest of the two as one number.
    let greatest = |figure, from| {
        format!(
            "SELECT {start}, best / 4294967296, best % 4294967296 FROM (
                SELECT window_start, MAX({figure} * 4294967296 + auction) AS best
                FROM {from} GROUP BY window_start)"
        )
    };
    let text = match number {
        5 => greatest(
            "n",
            format!(
                "(SELECT window_start, auction, COUNT(*) AS n FROM {} GROUP BY window_start, auction)",
                windows("HOP", "bids", "INTERVAL '2' SECOND, INTERVAL '10' SECOND")
            ),
        ),
        7 => greatest("price", windows("TUMBLE", "bids", ten)),
        8 => format!(
            "SELECT p.id, CHAR_LENGTH(p.name), a.reserve FROM {} p JOIN {} a
             ON p.id = a.seller AND p.window_start = a.window_start",
            windows("TUMBLE", "people", ten),
            windows("TUMBLE", "auctions", ten)
        ),
        11 => format!(
            "SELECT {start}, bidder, COUNT(*) FROM {} GROUP BY window_start, bidder",
            windows("SESSION", "bids", "DESCRIPTOR(bidder), INTERVAL '1' SECOND")
        ),
        _ => panic!("there is no query {number}"),
    };
    let query = match number {
        8 => sql::query(text)
            .table("people", events.flat_map(Event::person))
            .table("auctions", events.flat_map(Event::auction)),
        _ => sql::query(text).table("bids", bids(events)),
    };
    query.build().rows_as()
}
