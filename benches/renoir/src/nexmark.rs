//! The Nexmark queries that Renoir can express.

use renoir::Stream;
use renoir::operator::Operator;
use renoir::operator::window::EventTimeWindow;
use renoir::prelude::*;
use serde::{Deserialize, Serialize};
use std::hint::black_box;

include!("../../nexmark/events.rs");

type Total = StreamOutput<Vec<(usize, u64)>>;

fn total(rows: Stream<impl Operator<Out = Answer> + 'static>) -> Total {
    let add = |all: &mut (usize, u64), more: (usize, u64)| *all = (all.0 + more.0, all.1 + more.1);
    rows.map(|row| (1, checksum(row)))
        .fold_assoc((0, 0), add, add)
        .collect_vec()
}

/// With a watermark for each second.
fn timed(
    events: Stream<impl Operator<Out = Event> + 'static>,
) -> Stream<impl Operator<Out = Event>> {
    let mut second = 0;
    events.add_timestamps(Event::time, move |_, &time| {
        (std::mem::replace(&mut second, time / 1000) < time / 1000).then_some(time - 1)
    })
}

pub fn run(context: StreamContext, query: &str, count: u64) -> Option<(usize, u64)> {
    // `black_box` has each event made whole, as a real source would, and as Beamcell's batches do.
    // Two-sided queries make the events once for each side, so that none is copied or queued.
    let events = || {
        context
            .stream_par_iter(move |index, of| {
                (index..count)
                    .step_by(of as usize)
                    .map(event)
                    .map(black_box)
            })
            .batch_mode(BatchMode::fixed(4096))
    };
    let bids = || events().filter_map(Event::bid);
    let sales = || {
        let offers = bids().map(|bid| (bid.auction, bid.price, bid.time));
        events()
            .filter_map(Event::auction)
            .join(offers, |auction| auction.id, |offer| offer.0)
            .filter(|(_, (auction, offer))| offer.1 >= auction.reserve && offer.2 < auction.expires)
            .reduce(|best, next| best.1.1 = best.1.1.max(next.1.1))
            .drop_key()
            .map(|(auction, offer)| (auction, offer.1))
    };
    let sum = |a: &mut (u64, u64), b: (u64, u64)| *a = (a.0 + b.0, a.1 + b.1);
    let output = match query {
        "q0" => total(events().map(|event| (event.time() as u64, 0, 0))),
        "q1" => total(bids().map(|bid| (bid.auction, bid.bidder, bid.price * 908 / 1000))),
        "q2" => total(
            bids()
                .filter(|bid| bid.auction % 123 == 0)
                .map(|bid| (bid.auction, bid.price, 0)),
        ),
        "q3" => {
            let auctions = events()
                .filter_map(Event::auction)
                .filter(|it| it.category == 10)
                .map(|it| (it.seller, it.id));
            total(
                events()
                    .filter_map(Event::person)
                    .filter(|it| ["OR", "ID", "CA"].contains(&&*it.state))
                    .map(|it| (it.id, it.name))
                    .join(auctions, |person| person.0, |auction| auction.0)
                    .unkey()
                    .map(|(seller, (person, auction))| (seller, person.1.len() as u64, auction.1)),
            )
        }
        "q4" => total(
            sales()
                .group_by_fold(
                    |sale| sale.0.category,
                    (0, 0),
                    move |all, sale| sum(all, (sale.1, 1)),
                    sum,
                )
                .unkey()
                .map(|(category, (total, count))| (category, total / count, 0)),
        ),
        "q5" => total(
            timed(events())
                .filter_map(Event::bid)
                .map(|bid| bid.auction)
                .group_by(|&auction| auction)
                .window(EventTimeWindow::sliding(10_000, 2000))
                .count()
                .unkey()
                .map(|(auction, count)| (count as u64, auction))
                .window_all(EventTimeWindow::tumbling(2000))
                .max()
                .drop_key()
                .map(|(count, auction)| (0, count, auction)),
        ),
        "q6" => total(
            sales()
                .map(|(auction, price)| (auction.seller, (auction.expires, price)))
                .group_by(|sale| sale.0)
                .fold(Vec::new(), |all, sale| all.push(sale.1))
                .unkey()
                .map(|(seller, sales)| (seller, mean_of_last_ten(sales), 0)),
        ),
        // Each thread finds its own greatest first, so that no bid has to change threads.
        "q7" => total(
            timed(events())
                .filter_map(Event::bid)
                .map(|bid| (bid.price, bid.auction))
                .key_by(|_| ())
                .window(EventTimeWindow::tumbling(10_000))
                .max()
                .drop_key()
                .window_all(EventTimeWindow::tumbling(10_000))
                .max()
                .drop_key()
                .map(|(price, auction)| (0, price, auction)),
        ),
        // A join on the window's number is many times faster than Renoir's `window_join`.
        "q8" => {
            let auctions = events()
                .filter_map(Event::auction)
                .map(|it| ((it.seller, it.time / 10_000), it.reserve));
            total(
                events()
                    .filter_map(Event::person)
                    .map(|it| ((it.id, it.time / 10_000), it.name))
                    .join(auctions, |person| person.0, |auction| auction.0)
                    .unkey()
                    .map(|(key, (person, auction))| (key.0, person.1.len() as u64, auction.1)),
            )
        }
        _ => return None,
    };
    context.execute_blocking();
    output.get()?.pop()
}
