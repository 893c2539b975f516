//! `export`, and the files that `compare` writes.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;
use throttlelab::spec::Metric;
use throttlelab::store::{Run, Status};

use crate::invented::{SPREAD, call, compare, manifest, planned, run_with, saved};

const NAME: &str = "<b>a|b</b> & \"c\"\u{1}";

/// The second point is noisy.
fn service(throughput: f64) -> Run {
    let mut manifest = manifest(json!({}));
    manifest.experiments[0].name = NAME.into();
    let mut run = run_with(manifest, |slot| {
        vec![(Metric::Throughput, throughput + SPREAD[slot.repetition]), (Metric::LatencyP99, 20.0)]
    });
    run.trials[9].status = Status::Noisy;
    run
}

#[test]
fn trackers_get_their_fields_and_no_noisy_point() {
    let dir = saved(&service(100.0));
    call("export", [dir.path()], &[]).says(0, &["bencher.json", "noisy"]);
    let read = |name: &str| fs::read_to_string(dir.path().join("exports").join(name)).unwrap();
    let parsed = |name| serde_json::from_str::<Value>(&read(name)).unwrap();
    let (bencher, point) = (parsed("bencher.json"), format!("{NAME} threads=1"));
    assert_eq!(bencher.as_object().unwrap().len(), 1);
    assert_eq!(
        bencher[&point]["latency-p99-ms"],
        json!({"value": 20.0, "lower_value": 20.0, "upper_value": 20.0})
    );
    for (file, metric, unit, range) in [
        ("bigger-is-better.json", "throughput", "1/s", "± 1.24"),
        ("smaller-is-better.json", "latency_p99", "ms", "± 0"),
    ] {
        let entries = parsed(file);
        assert_eq!(entries.as_array().unwrap().len(), 1);
        let entry = &entries[0];
        assert_eq!(
            [&entry["name"], &entry["unit"], &entry["range"]],
            [&format!("{point}: {metric}"), unit, range]
        );
    }
    assert!(read("junit.xml").contains(r#"tests="2" failures="0" errors="1""#));
    assert!(read("summary.md").contains("5 (some noisy or failed)"));
}

#[test]
fn verdicts_are_written_with_the_users_text_as_text() {
    let dir = TempDir::new().unwrap();
    let [markdown, junit] =
        ["summary.md", "new/junit.xml"].map(|name| dir.path().join(name).display().to_string());
    compare(&service(100.0), &service(80.0), &["--markdown", &markdown, "--junit", &junit]).says(1, &[]);
    let [markdown, junit] = [markdown, junit].map(|path| fs::read_to_string(path).unwrap());
    assert!(markdown.starts_with("## Regression: 1 regressed"), "{markdown}");
    assert!(
        markdown.contains(r#"| \<b\>a\|b\</b\> \& "c"  threads=1 | throughput (1/s) | 100"#),
        "{markdown}"
    );
    let junit = resvg::usvg::roxmltree::Document::parse(&junit).unwrap();
    let failures: Vec<_> = junit.descendants().filter(|node| node.has_tag_name("failure")).collect();
    let case = failures[0].parent().unwrap();
    assert_eq!((failures.len(), case.attribute("name")), (1, Some("threads=1 throughput")));
    assert_eq!(case.attribute("classname"), Some("<b>a|b</b> & \"c\" "));
}

#[test]
fn two_builds_of_a_program_make_one_series_in_every_file() {
    let files = |program: &str, options: &[&str]| {
        let figures = |_| vec![(Metric::Throughput, 5.0), (Metric::Elapsed, 0.2)];
        let dir = saved(&run_with(planned(&["--", program]), figures));
        call("export", [dir.path()], options).says(0, &[]);
        ["bencher.json", "bencher-v1.json", "bigger-is-better.json", "smaller-is-better.json"].map(|name| {
            serde_json::from_slice::<Value>(&fs::read(dir.path().join("exports").join(name)).unwrap())
                .unwrap()
        })
    };
    let [old, new, _, smaller] = files("true", &[]);
    assert_eq!(new, json!({"program": [{"measures": old["program"]}]}));
    assert_eq!(smaller[0]["name"], "program: elapsed");
    assert_eq!(files("true", &[]), files("false", &[]));
    assert_eq!(files("true", &["--name", "parser"])[2][0]["name"], "parser: throughput");
}
