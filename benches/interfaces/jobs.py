"""A job for each feature, in Rust and in SQL. A result's column `value` is summed to check it."""

from dataclasses import dataclass

SETUP = """
#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: i64, time: Timestamp, customer: String, country: Option<String>,
    product: i64, quantity: i64, price: f64, note: String,
}
#[derive(Clone, Serialize, Deserialize)]
struct Customer { customer: String, discount: i64 }

struct Gaps;
impl StatefulDoFn for Gaps {
    type Key = String;
    type Value = i64;
    type State = i64;
    type Output = i64;
    fn process(&self, quantity: i64, scope: &mut KeyScope<Self>) -> DoResult {
        let last = std::mem::replace(scope.state, quantity);
        scope.emit(quantity - last);
        Ok(())
    }
}

ib::options().memory_budget(12 << 30);
let p = Pipeline::new();
let orders = p.read_parquet::<Order>("orders.parquet");
let customers = p.read_parquet::<Customer>("customers.parquet");
let csv = p.read_table("orders.csv");
let json = p.read_table("orders.jsonl");
let parquet = p.read_table("orders.parquet");
ib::compute(orders).wait()?;
ib::compute(customers).wait()?;
"""
CHECK = "SELECT COUNT(*) AS n, SUM(CAST(value AS DOUBLE)) AS total FROM result"


@dataclass
class Query:
    """Its result is `result`. The peers get `sql`, unless they need another text."""

    what: str
    rust: str
    sql: str
    peers: str = ""
    # How far the sum may be from the peers', as a fraction.
    tolerance: float = 1e-9


@dataclass
class Action:
    """It leaves all the orders in a variable, or in files named `out/orders*`."""

    what: str
    rust: str
    format: str = ""


def reading(what: str, reader: str, table: str, suffix: str) -> Query:
    return Query(
        f"Read {what}",
        f"""p.{reader}::<Order>("orders.{suffix}")
            .filter(|o| o.id % 3 != 0 && o.time > Timestamp::from_secs(0) && o.price > 5.0)
            .filter(|o| o.note.starts_with('g') || o.customer.ends_with("1@example.org"))
            .map(|o| (o.country, o.quantity * o.product)).sum_per_key()""",
        f"""SELECT country, SUM(quantity * product) AS value FROM {table}
            WHERE id % 3 <> 0 AND time IS NOT NULL AND price > 5
                AND (note LIKE 'g%' OR customer LIKE '%1@example.org')
            GROUP BY country""",
    )


def windowed(key: str, window: str) -> str:
    return f"""orders.with_timestamps(|o| o.time).map(|o| (o.{key}, o.quantity))
        .window_into(Window::{window}).sum_per_key().window_into(Window::global())"""


JOINED = "SELECT price * discount AS value FROM orders JOIN customers USING (customer)"
HOURLY = """SELECT product, SUM(quantity) AS value FROM orders
    GROUP BY product, DATE_TRUNC('hour', time)"""
QUERIES = [
    reading("CSV", "read_csv", "csv", "csv"),
    reading("JSON Lines", "read_json_lines", "json", "jsonl"),
    reading("Parquet", "read_parquet", "parquet", "parquet"),
    Query(
        "Filter and map",
        "orders.filter(|o| o.price > 20.0).map(|o| (o.id, o.price * o.quantity as f64))",
        "SELECT id, price * quantity AS value FROM orders WHERE price > 20",
    ),
    Query(
        "Mean, 8 keys",
        "orders.map(|o| (o.country, o.price)).mean_per_key()",
        "SELECT country, AVG(price) AS value FROM orders GROUP BY country",
    ),
    Query(
        "Sum, many keys",
        "orders.map(|o| (o.customer, o.quantity)).sum_per_key()",
        "SELECT customer, SUM(quantity) AS value FROM orders GROUP BY customer",
    ),
    Query("Distinct", "orders.map(|o| o.id).distinct()", "SELECT DISTINCT id AS value FROM orders"),
    Query(
        "Group into lists",
        """orders.map(|o| (o.customer, o.product)).group_by_key()
            .map_values(|products| products.len() as i64)""",
        """SELECT customer, ARRAY_LENGTH(products) AS value
            FROM (SELECT customer, ARRAY_AGG(product) AS products FROM orders GROUP BY 1) t""",
    ),
    Query(
        "Top 100",
        "orders.map(|o| o.price).top(100).flat_map(|it| it)",
        "SELECT price AS value FROM orders ORDER BY price DESC LIMIT 100",
    ),
    Query(
        "Top 3 for each key",
        "orders.map(|o| (o.product, o.price)).top_per_key(3).flat_map(|it| it.1)",
        """SELECT price AS value FROM (SELECT price,
            ROW_NUMBER() OVER (PARTITION BY product ORDER BY price DESC) AS place FROM orders) t
            WHERE place <= 3""",
    ),
    Query(
        "Approximate median",
        """orders.map(|o| (o.country, o.price)).approximate_quantiles_per_key(3)
            .map_values(|it| it[1])""",
        "SELECT country, APPROX_MEDIAN(price) AS value FROM orders GROUP BY country",
        "SELECT country, MEDIAN(price) AS value FROM orders GROUP BY country",
        tolerance=0.05,
    ),
    Query(
        "Approximate distinct count",
        "orders.map(|o| o.customer).approximate_distinct_count()",
        "SELECT APPROX_COUNT_DISTINCT(customer) AS value FROM orders",
        "SELECT COUNT(DISTINCT customer) AS value FROM orders",
        tolerance=0.05,
    ),
    Query(
        "Join",
        """orders.map(|o| (o.customer, o.price)).join(customers.map(|c| (c.customer, c.discount)))
            .map(|(_, (price, discount))| price * discount as f64)""",
        JOINED,
    ),
    Query(
        "Side input",
        """orders.map_with(customers.map(|c| (c.customer, c.discount)).as_map(),
            |o, discounts| o.price * discounts[&o.customer] as f64)""",
        "",
        JOINED,
    ),
    Query(
        "Fixed windows",
        windowed("product", 'fixed("1h")'),
        """SELECT product, SUM(quantity) AS value FROM orders
            GROUP BY product, TUMBLE(time, INTERVAL '1' HOUR)""",
        HOURLY,
    ),
    Query(
        "Sliding windows",
        windowed("country", 'sliding("1h", "5m")'),
        """SELECT country, SUM(quantity) AS value FROM orders
            GROUP BY country, HOP(time, INTERVAL '5' MINUTE, INTERVAL '1' HOUR)""",
        """SELECT country, SUM(part) AS value
            FROM (SELECT country, EPOCH_US(time) // 300000000 AS slice, SUM(quantity) AS part
                FROM orders GROUP BY ALL), range(12) AS t(back)
            GROUP BY country, slice - back""",
    ),
    Query(
        "Sessions",
        windowed("customer", 'sessions("30m")'),
        """SELECT customer, SUM(quantity) AS value FROM orders
            GROUP BY customer, SESSION(time, INTERVAL '30' MINUTE)""",
        """SELECT customer, SUM(quantity) AS value
            FROM (SELECT *, SUM(opens) OVER (PARTITION BY customer ORDER BY time) AS session
                FROM (SELECT customer, time, quantity,
                    CASE WHEN time - LAG(time) OVER (PARTITION BY customer ORDER BY time)
                        < INTERVAL '30 minutes' THEN 0 ELSE 1 END AS opens FROM orders) a) b
            GROUP BY customer, session""",
    ),
    Query(
        "Early triggers",
        windowed(
            "product",
            'fixed("1h").triggering(Trigger::after_watermark().early(Trigger::after_count(1000)))',
        ),
        "",
        HOURLY,
    ),
    Query(
        "State",
        """orders.map(|o| (o.customer, o.quantity)).stateful_par_do(Gaps)""",
        "",
        """SELECT quantity - LAG(quantity, 1, 0) OVER (PARTITION BY customer ORDER BY n) AS value
            FROM (SELECT customer, quantity, ROW_NUMBER() OVER () AS n FROM orders) t""",
    ),
]


def writing(what: str, writer: str, format: str) -> Action:
    """In a pipeline of its own, since a run has all of its pipeline's sinks."""
    code = f"""let q = Pipeline::new();
        q.read_parquet::<Order>("orders.parquet").{writer}("out/orders");
        q.run()?;"""
    return Action(f"Parquet to {what}", code, format)


ACTIONS = [
    writing("CSV", "write_csv", "csv"),
    writing("JSON Lines", "write_json_lines", "ndjson"),
    writing("Parquet", "write_parquet", "parquet"),
    Action("`to_vec`", 'println!("{} rows", orders.to_vec()?.len());'),
    Action("`collect!`", 'println!("{} rows", collect!(orders)?.height());'),
]
