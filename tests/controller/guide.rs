//! Runs the commands of a page in `docs/`, section by section, as its reader would.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;
use testbed::{Cluster, checkout, output, tool};

pub struct Guide {
    /// The commands that have not been run yet, by heading.
    sections: BTreeMap<String, String>,
    shell: Command,
    _folder: TempDir,
}

impl Guide {
    /// The reader has kubectl and Helm, the chart, and a `values.yaml`.
    pub fn open(page: &str, cluster: &Cluster) -> Self {
        let folder = TempDir::new().unwrap();
        let file = |name| folder.path().join(name);
        symlink(checkout("charts"), file("charts")).unwrap();
        for name in ["kubectl", "helm"] {
            symlink(tool(name).get_program(), file(name)).unwrap();
        }
        let values = json!({"webhook": {"url": format!("https://{}", cluster.webhook)}});
        std::fs::write(file("values.yaml"), values.to_string()).unwrap();
        let path = std::env::var("PATH").unwrap();
        let mut shell = Command::new("bash");
        shell
            .args(["-euo", "pipefail"])
            .current_dir(&folder)
            .env("PATH", format!("{}:{path}", folder.path().display()))
            .env("KUBECONFIG", cluster.file("admin.kubeconfig"))
            .env("KUBECACHEDIR", cluster.file("cache"));
        let text = std::fs::read_to_string(checkout(page)).unwrap();
        Self {
            sections: text.split("\n## ").filter_map(commands).collect(),
            shell,
            _folder: folder,
        }
    }

    /// Returns what the section's commands print.
    pub fn follow(&mut self, heading: &str) -> String {
        let commands = self.sections.remove(heading).expect(heading);
        let printed = tokio::task::block_in_place(|| output(&mut self.shell, &commands));
        printed.unwrap_or_else(|printed| panic!("{heading}: {printed}"))
    }

    pub fn assert_followed(self) {
        assert!(self.sections.is_empty(), "{:?}", self.sections.keys());
    }
}

/// A section's heading and its commands, if it has any.
fn commands(section: &str) -> Option<(String, String)> {
    let (heading, text) = section.split_once('\n')?;
    let blocks = text.split("```sh\n").skip(1);
    let commands: String = blocks.filter_map(|it| it.split("```").next()).collect();
    (!commands.is_empty()).then(|| (heading.to_owned(), commands))
}
