// The Nexmark queries, as a cell that follows `events.rs`.

fn events(count: u64) -> PCollection<Event> {
    let starts = Pipeline::new().create((0..count).step_by(1000));
    starts.flat_map(move |start| (start..count.min(start + 1000)).map(event))
}

fn bids(events: PCollection<Event>) -> PCollection<Bid> {
    events.flat_map(Event::bid)
}

fn timed_bids(events: PCollection<Event>, window: Window) -> PCollection<Bid> {
    bids(events)
        .with_timestamps(|bid| Timestamp::from_millis(bid.time))
        .window_into(window)
}

/// Each auction that had a valid bid, with the highest.
fn sales(events: PCollection<Event>) -> PCollection<(Auction, u64)> {
    let auctions = events.flat_map(Event::auction).with_keys(|it| it.id);
    let offers = bids(events).map(|bid| (bid.auction, (bid.price, bid.time)));
    auctions
        .co_group_by_key(offers)
        .flat_map(|(_, (mut auctions, offers))| {
            let auction = auctions.pop()?;
            let valid = offers
                .iter()
                .filter(|it| it.0 >= auction.reserve && it.1 < auction.expires);
            let price = valid.map(|it| it.0).max()?;
            Some((auction, price))
        })
}

fn with_window_start(pairs: PCollection<(u64, u64)>) -> PCollection<Answer> {
    pairs
        .reify_windows()
        .map(|(context, (a, b))| ((context.window.start.as_millis() + 10_000) as u64, a, b))
}

fn query(number: u32, events: PCollection<Event>) -> PCollection<Answer> {
    match number {
        0 => events.map(|event| (event.time() as u64, 0, 0)),
        1 => bids(events).map(|bid| (bid.auction, bid.bidder, bid.price * 908 / 1000)),
        2 => bids(events)
            .filter(|bid| bid.auction % 123 == 0)
            .map(|bid| (bid.auction, bid.price, 0)),
        3 => {
            let people = events
                .flat_map(Event::person)
                .filter(|it| ["OR", "ID", "CA"].contains(&&*it.state))
                .map(|it| (it.id, it.name));
            let auctions = events
                .flat_map(Event::auction)
                .filter(|it| it.category == 10)
                .map(|it| (it.seller, it.id));
            people
                .join(auctions)
                .map(|(seller, (name, auction))| (seller, name.len() as u64, auction))
        }
        4 => sales(events)
            .map(|(auction, price)| (auction.category, (price, 1_u64)))
            .reduce_per_key(|a, b| (a.0 + b.0, a.1 + b.1))
            .map(|(category, (total, count))| (category, total / count, 0)),
        5 => with_window_start(
            timed_bids(events, Window::sliding("10s", "2s"))
                .map(|bid| bid.auction)
                .count_per_element()
                .swap()
                .max_globally(),
        ),
        6 => sales(events)
            .map(|(auction, price)| (auction.seller, (auction.expires, price)))
            .group_by_key()
            .map(|(seller, sales)| (seller, mean_of_last_ten(sales), 0)),
        7 => with_window_start(
            timed_bids(events, Window::fixed("10s"))
                .map(|bid| (bid.price, bid.auction))
                .max_globally(),
        ),
        8 => {
            let window = || Window::fixed("10s");
            let people = events
                .flat_map(Event::person)
                .with_timestamps(|it| Timestamp::from_millis(it.time))
                .map(|it| (it.id, it.name));
            let auctions = events
                .flat_map(Event::auction)
                .with_timestamps(|it| Timestamp::from_millis(it.time))
                .map(|it| (it.seller, it.reserve));
            people
                .window_into(window())
                .join(auctions.window_into(window()))
                .map(|(seller, (name, reserve))| (seller, name.len() as u64, reserve))
        }
        11 => with_window_start(
            timed_bids(events, Window::sessions("1s"))
                .map(|bid| bid.bidder)
                .count_per_element(),
        ),
        _ => panic!("there is no query {number}"),
    }
}
