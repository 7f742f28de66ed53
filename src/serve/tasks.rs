//! Tasks that the server cannot do without. If one ends, so does the process, and it is restarted.

use std::collections::HashMap;

use anyhow::anyhow;
use tokio::task::{Id, JoinSet};

#[derive(Default)]
pub(super) struct Tasks {
    running: JoinSet<()>,
    names: HashMap<Id, &'static str>,
}

impl Tasks {
    pub fn spawn(&mut self, name: &'static str, task: impl Future + Send + 'static) {
        let handle = self.running.spawn(async { drop(task.await) });
        self.names.insert(handle.id(), name);
    }

    /// Waits for the first task to end or panic.
    pub async fn death(&mut self) -> anyhow::Error {
        match self.running.join_next_with_id().await {
            Some(Ok((id, ()))) => anyhow!("the task for {} ended", self.names[&id]),
            Some(Err(error)) => anyhow!("the task for {} died: {error}", self.names[&error.id()]),
            None => std::future::pending().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn names_the_task_that_died() {
        let mut tasks = Tasks::default();
        tasks.spawn("waiting", std::future::pending::<()>());
        tasks.spawn("certificates", async { "x".parse::<u8>().unwrap() });
        let death = tasks.death().await.to_string();
        assert!(
            death.starts_with("the task for certificates died"),
            "{death}"
        );
        tasks.spawn("probes", async {});
        assert_eq!(tasks.death().await.to_string(), "the task for probes ended");
    }
}
