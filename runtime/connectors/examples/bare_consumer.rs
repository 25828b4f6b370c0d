//! The benchmark's peer: reads so many of a topic's messages with rdkafka alone, and prints the seconds.

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use std::time::{Duration, Instant};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [servers, topic, count] = &arguments[..] else {
        return Err("the arguments are the servers, a topic and a count".into());
    };
    let started = Instant::now();
    // With the default back-off of a second, it would mostly be waiting.
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", servers)
        .set("group.id", "bare")
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("fetch.wait.max.ms", "50")
        .set("fetch.queue.backoff.ms", "5")
        .create()?;
    let metadata = consumer.fetch_metadata(Some(topic), Duration::from_secs(10))?;
    let mut partitions = TopicPartitionList::new();
    for partition in metadata.topics()[0].partitions() {
        partitions.add_partition_offset(topic, partition.id(), Offset::Beginning)?;
    }
    consumer.assign(&partitions)?;
    for message in consumer.iter().take(count.parse()?) {
        std::hint::black_box(message?.payload());
    }
    println!("{}", started.elapsed().as_secs_f64());
    Ok(())
}
