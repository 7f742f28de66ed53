//! What every command owes to a terminal or a pipeline.

use crate::check::ORDERS;
use crate::program::{feed, finish, run, tidegate};

#[test]
fn every_command_has_an_example() {
    let overview = run(tidegate("--help")).expect(0, "\n  check ").out;
    let listed = overview.lines().skip_while(|line| *line != "Commands:");
    let names = listed
        .skip(1)
        .map_while(|line| line.split_whitespace().next());
    for command in names.filter(|name| *name != "help") {
        let help = run(tidegate(&format!("{command} --help")))
            .expect(0, "Examples:")
            .out;
        let (_, examples) = help.split_once("Examples:").unwrap();
        assert!(examples.contains(&format!("tidegate {command}")), "{help}");
    }
}

#[test]
fn completions_know_every_flag() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        run(tidegate(&format!("completions {shell}")))
            .expect(0, "dry-run")
            .expect(0, "leader-elect");
    }
}

#[test]
fn no_cluster_is_could_not_tell() {
    for args in [
        "check --cluster",
        "status deploy/web",
        "subresources deploy/web",
    ] {
        run(tidegate(args)).expect(2, "no cluster: give --kubeconfig");
        run(tidegate(&format!("{args} --kubeconfig /nowhere"))).expect(2, "/nowhere");
    }
}

#[test]
fn a_closed_pipe_changes_no_exit_status() {
    let refused = ORDERS.replace("45s", "45");
    for (args, input, code) in [
        ("completions bash", "", 0),
        ("check -", ORDERS, 0),
        ("check - -o json", &refused, 1),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = finish(tidegate(args).stdout(writer).spawn().unwrap(), input);
        assert_eq!((ran.code, ran.err.as_str()), (code, ""), "{args}");
    }
}

#[test]
fn only_tidegate_colours_its_output() {
    let input = ORDERS
        .replace("name: orders", r#"name: "a\e[2J\nallowed""#)
        .replace("45s", "7d");
    let piped = feed(tidegate("check -"), &input).expect(1, r"shop/a\u{1b}[2J\nallowed");
    assert!(!piped.out.contains('\x1b'));
    let mut coloured = tidegate("check -");
    coloured.env("CLICOLOR_FORCE", "1");
    assert!(
        !feed(coloured, &input)
            .expect(1, "\x1b[31mrefused")
            .out
            .contains("\x1b[2J")
    );
}
