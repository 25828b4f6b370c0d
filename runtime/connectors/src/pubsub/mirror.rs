//! A temporary subscription, which takes no message away from anybody.

use super::in_time;
use crate::Failure;
use beamcell::Timestamp;
use beamcell::extension::PubSubSettings;
use google_cloud_pubsub::client::SubscriptionAdmin;
use google_cloud_pubsub::model::{ExpirationPolicy, Subscription};
use google_cloud_wkt::Duration;
use tokio::runtime::Runtime;

/// The least that Pub/Sub allows: unused for a day, it deletes the subscription.
const EXPIRY_SECONDS: i64 = 24 * 60 * 60;
const RETENTION_SECONDS: i64 = 60 * 60;

/// Deleted when dropped.
pub(super) struct Mirror<'a> {
    pub name: String,
    admin: &'a SubscriptionAdmin,
    runtime: &'a Runtime,
}

impl<'a> Mirror<'a> {
    pub fn new(
        settings: &PubSubSettings,
        admin: &'a SubscriptionAdmin,
        runtime: &'a Runtime,
    ) -> Result<Mirror<'a>, Failure> {
        let (now, random) = (Timestamp::now().as_micros(), fastrand::u64(..));
        let project = &settings.project;
        // Made first, since a call that times out may still have had its effect.
        let mirror = Mirror {
            name: format!("projects/{project}/subscriptions/beamcell-{now:x}-{random:x}"),
            admin,
            runtime,
        };
        let cure = match settings.is_subscription {
            true => {
                "`.consume()` reads the subscription itself, and takes its messages away from \
                 its other consumers"
            }
            false => {
                "`.project(..)` names a project in which you may; or read a subscription of \
                 your own, with `.consume()`"
            }
        };
        let failed =
            |why| format!("cannot make a temporary subscription in {project}: {why}\n{cure}");
        runtime
            .block_on(in_time(mirror.create(settings)))
            .map_err(failed)?;
        Ok(mirror)
    }

    async fn create(&self, settings: &PubSubSettings) -> google_cloud_pubsub::Result<()> {
        let original = match settings.is_subscription {
            true => {
                self.admin
                    .get_subscription()
                    .set_subscription(&settings.path)
                    .send()
                    .await?
            }
            false => Subscription::new().set_topic(&settings.path),
        };
        let expiry = ExpirationPolicy::new().set_ttl(Duration::clamp(EXPIRY_SECONDS, 0));
        let mirror = Subscription::new()
            .set_name(&self.name)
            .set_topic(original.topic)
            .set_filter(original.filter)
            .set_enable_message_ordering(original.enable_message_ordering)
            .set_message_transforms(original.message_transforms)
            .set_ack_deadline_seconds(60)
            .set_labels([("created-by", "beamcell")])
            .set_message_retention_duration(Duration::clamp(RETENTION_SECONDS, 0))
            .set_expiration_policy(expiry);
        self.admin
            .create_subscription()
            .with_request(mirror)
            .send()
            .await
            .map(drop)
    }
}

impl Drop for Mirror<'_> {
    fn drop(&mut self) {
        let delete = self
            .admin
            .delete_subscription()
            .set_subscription(&self.name)
            .send();
        // If this fails, the subscription expires.
        let _ = self.runtime.block_on(in_time(delete));
    }
}
