// Nexmark's auction events, each a function of its number. `model.py` makes the same ones.
// Of every 50, one is a person, three are auctions and the rest are bids. Times are milliseconds.

#[derive(Clone, Serialize, Deserialize)]
pub struct Person {
    pub id: u64,
    pub name: String,
    pub state: String,
    pub time: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Auction {
    pub id: u64,
    pub seller: u64,
    pub category: u64,
    pub reserve: u64,
    pub time: i64,
    pub expires: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Bid {
    pub auction: u64,
    pub bidder: u64,
    pub price: u64,
    pub time: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Event {
    Person(Person),
    Auction(Auction),
    Bid(Bid),
}

/// Every query gives rows of three numbers.
pub type Answer = (u64, u64, u64);

#[inline]
pub fn event(number: u64) -> Event {
    let mixed = (number + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let random = (mixed ^ (mixed >> 29)).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 8;
    let (round, time) = (number / 50, (number / 10) as i64);
    // Half go to the hot one of the latest hundred, and the others to any of the latest.
    let recent = |last: u64, bits: u64, among: u64| {
        let (hot, any) = (last / 100 * 100, last.saturating_sub(bits / 2 % among));
        std::hint::select_unpredictable(bits.is_multiple_of(2), hot, any)
    };
    match number % 50 {
        0 => Event::Person(Person {
            id: round,
            name: "Person ".repeat(1 + random as usize % 3),
            state: ["AZ", "CA", "ID", "OR", "WA", "WY"][(random / 3 % 6) as usize].into(),
            time,
        }),
        place @ 1..4 => Event::Auction(Auction {
            id: round * 3 + place - 1,
            seller: recent(round, random, 1000),
            category: 10 + (random >> 12) % 5,
            reserve: (random >> 16) % 10_000,
            time,
            expires: time + 1 + ((random >> 32) % 400) as i64,
        }),
        _ => Event::Bid(Bid {
            auction: recent(round * 3 + 2, random, 100),
            bidder: recent(round, random >> 12, 1000),
            price: (random >> 28) % 100_000,
            time,
        }),
    }
}

impl Event {
    #[inline]
    pub fn person(self) -> Option<Person> {
        match self {
            Event::Person(it) => Some(it),
            _ => None,
        }
    }

    #[inline]
    pub fn auction(self) -> Option<Auction> {
        match self {
            Event::Auction(it) => Some(it),
            _ => None,
        }
    }

    #[inline]
    pub fn bid(self) -> Option<Bid> {
        match self {
            Event::Bid(it) => Some(it),
            _ => None,
        }
    }

    #[inline]
    pub fn time(&self) -> i64 {
        match self {
            Event::Person(it) => it.time,
            Event::Auction(it) => it.time,
            Event::Bid(it) => it.time,
        }
    }
}

/// The mean price of the ten sales that closed last, of `(closing time, price)`.
pub fn mean_of_last_ten(mut sales: Vec<(i64, u64)>) -> u64 {
    sales.sort_unstable();
    let last = &sales[sales.len().saturating_sub(10)..];
    last.iter().map(|sale| sale.1).sum::<u64>() / last.len() as u64
}

/// A row's share of a result's checksum.
#[inline]
pub fn checksum((a, b, c): Answer) -> u64 {
    (a + 3 * b + 7 * c) % 1_000_003
}
