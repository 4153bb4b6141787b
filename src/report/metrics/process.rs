//! The standard `process_` series, read from `/proc` at each scrape. Absent where there is none.

use std::fmt;

use jiff::Timestamp;
use procfs_core::FromRead;
use procfs_core::process::{Stat, Status};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

/// `USER_HZ`, which Linux fixes as part of its interface on amd64 and arm64.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Debug)]
pub struct Process {
    pub started: Timestamp,
}

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let mut export = |name: &str, help: &str, metric: &dyn EncodeMetric| {
            metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
        };
        let started = ConstGauge::new(self.started.as_second());
        export(
            "process_start_time_seconds",
            "Unix time of the start.",
            &started,
        )?;

        if let Ok(stat) = Stat::from_file("/proc/self/stat") {
            let ticks = stat.utime.saturating_add(stat.stime);
            let cpu = ConstCounter::new(ticks as f64 / TICKS_PER_SECOND);
            export("process_cpu_seconds", "User and system CPU time.", &cpu)?;
            let mapped = ConstGauge::new(stat.vsize);
            export("process_virtual_memory_bytes", "Mapped memory.", &mapped)?;
        }
        let status = Status::from_file("/proc/self/status");
        if let Some(kib) = status.ok().and_then(|status| status.vmrss) {
            let resident = ConstGauge::new(kib.saturating_mul(1024));
            export(
                "process_resident_memory_bytes",
                "Resident memory.",
                &resident,
            )?;
        }
        if let Ok(descriptors) = std::fs::read_dir("/proc/self/fd") {
            let open = ConstGauge::new(descriptors.count());
            export("process_open_fds", "Open file descriptors.", &open)?;
        }
        Ok(())
    }
}
