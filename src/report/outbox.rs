//! A bounded queue whose items are delivered in the background.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::{mpsc, watch};

pub(super) struct Outbox<T> {
    /// What the items are, for the log.
    name: &'static str,
    capacity: usize,
    queue: mpsc::UnboundedSender<T>,
    backlog: watch::Sender<Backlog>,
}

#[derive(Clone, Copy, Default)]
struct Backlog {
    /// Queued or being delivered.
    items: usize,
    /// Refused since the queue was last empty.
    dropped: usize,
}

impl<T: Send + 'static> Outbox<T> {
    /// Holds at most `capacity` items, and delivers up to `concurrency` at once, oldest first.
    pub fn start<F: Future<Output = ()> + Send>(
        name: &'static str,
        capacity: usize,
        concurrency: usize,
        deliver: impl Fn(T) -> F + Send + 'static,
    ) -> Arc<Self> {
        let (queue, mut queued) = mpsc::unbounded_channel();
        let backlog = watch::Sender::new(Backlog::default());
        let remaining = backlog.clone();
        tokio::spawn(async move {
            let mut deliveries = futures::stream::poll_fn(|context| queued.poll_recv(context))
                .map(deliver)
                .buffer_unordered(concurrency);
            while deliveries.next().await.is_some() {
                remaining.send_modify(|backlog| backlog.finish_one(name));
            }
        });
        Arc::new(Self {
            name,
            capacity,
            queue,
            backlog,
        })
    }

    /// Returns false, at once, if there is no room for `item`.
    pub fn push(&self, item: T) -> bool {
        let mut accepted = false;
        self.backlog.send_modify(|backlog| {
            accepted = backlog.items < self.capacity && self.queue.send(item).is_ok();
            if accepted {
                backlog.items += 1;
                return;
            }
            if backlog.dropped == 0 {
                tracing::warn!(queue = self.name, "queue is full; dropping new items");
            }
            backlog.dropped = backlog.dropped.saturating_add(1);
        });
        accepted
    }

    /// Waits until everything is delivered or given up, but no longer than `limit`.
    pub async fn flush(&self, limit: Duration) {
        let mut backlog = self.backlog.subscribe();
        let empty = backlog.wait_for(|backlog| backlog.items == 0);
        if tokio::time::timeout(limit, empty).await.is_err() {
            let unsent = self.backlog.borrow().items;
            tracing::warn!(queue = self.name, unsent, "stopping with items unsent");
        }
    }
}

impl Backlog {
    fn finish_one(&mut self, queue: &str) {
        self.items = self.items.saturating_sub(1);
        if self.items == 0 && self.dropped > 0 {
            let dropped = std::mem::take(&mut self.dropped);
            tracing::warn!(queue, dropped, "queue has drained after dropping items");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use tokio::time::{Instant, sleep};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// An outbox of three items, each of which takes a second to deliver.
    fn slow_outbox() -> (Arc<Outbox<u8>>, Arc<Mutex<Vec<u8>>>) {
        let delivered = Arc::new(Mutex::new(Vec::new()));
        let receiver = delivered.clone();
        let outbox = Outbox::start("test", 3, 1, move |item| {
            let receiver = receiver.clone();
            async move {
                sleep(SECOND).await;
                receiver.lock().unwrap().push(item);
            }
        });
        (outbox, delivered)
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_outbox_refuses_items_until_it_has_room() {
        let (outbox, delivered) = slow_outbox();
        let accepted = [1, 2, 3, 4].map(|item| outbox.push(item));
        assert_eq!(accepted, [true, true, true, false]);
        outbox.flush(60 * SECOND).await;
        assert!(outbox.push(5));
        outbox.flush(60 * SECOND).await;
        assert_eq!(*delivered.lock().unwrap(), [1, 2, 3, 5]);
    }

    #[tokio::test(start_paused = true)]
    async fn flushing_gives_up_at_its_limit() {
        let (outbox, delivered) = slow_outbox();
        let started = Instant::now();
        assert!(outbox.push(1) && outbox.push(2));
        outbox.flush(SECOND * 3 / 2).await;
        assert_eq!(started.elapsed(), SECOND * 3 / 2);
        assert_eq!(*delivered.lock().unwrap(), [1]);
    }
}
