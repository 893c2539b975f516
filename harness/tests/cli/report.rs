//! `report`: what the charts and the page hold, and that their text neither overlaps nor is clipped.

mod paper;
mod runs;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use assert_cmd::assert::Assert;
use assert_cmd::cargo::cargo_bin_cmd;
use resvg::usvg::{self, Node, roxmltree};
use runs::{experiment, save, scratch};
use serde_json::Value;
use throttlelab::parse::{ChartChoice, Expectation, Experiment, Published, Verdict};
use throttlelab::render::chart::{Annotation, Axis, Figure, Modelled, Panel, Rule, Sample, Series};
use throttlelab::spec::Metric;
use throttlelab::store::folder::read_manifest;

fn report(dirs: &[&Path], options: &[&str]) -> Assert {
    cargo_bin_cmd!("throttlelab").arg("report").args(dirs).args(options).assert()
}

fn read(dir: &Path, name: &str) -> String {
    fs::read_to_string(dir.join(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    paths.map(|path| (path.file_name().unwrap().into(), fs::read(&path).unwrap())).collect()
}

/// All that a chart says, with its lines joined.
fn words(dir: &Path, stem: &str) -> String {
    let svg = read(dir, &format!("plots/{stem}.svg"));
    let document = roxmltree::Document::parse(&svg).unwrap();
    let texts =
        document.descendants().filter(|node| node.has_tag_name("text")).filter_map(|node| node.text());
    texts.collect::<Vec<_>>().join(" ")
}

fn text_boxes(group: &usvg::Group, boxes: &mut Vec<(String, usvg::Rect)>) {
    for node in group.children() {
        match node {
            Node::Group(group) => text_boxes(group, boxes),
            Node::Text(text) => {
                let chunk = &text.chunks()[0];
                let points = chunk.spans()[0].font_size().get() * text.abs_transform().get_scale().1;
                assert!(points > 6.99, "{:?} has {points} pt", chunk.text());
                boxes.push((chunk.text().to_owned(), text.abs_bounding_box()));
            }
            _ => {}
        }
    }
}

/// Sets the text with a real shaper, which shares nothing with the chart's own estimate of widths.
fn assert_legible(plots: &Path) {
    let (options, mut fonts) =
        (usvg::Options { dpi: 72.0, ..Default::default() }, usvg::fontdb::Database::new());
    fonts.load_fonts_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("assets"));
    let resolvers = usvg::Resolvers { font: &usvg::FontdbResolver::new(|| fonts), ..Default::default() };
    for (name, svg) in files(plots).iter().filter(|(name, _)| name.extension().unwrap() == "svg") {
        let (tree, mut boxes) = (usvg::Tree::from_data(svg, &options, &resolvers).unwrap(), Vec::new());
        text_boxes(tree.root(), &mut boxes);
        let is_column = name.to_string_lossy().ends_with("-1col.svg");
        assert!(!is_column || tree.size().height() <= 6.0 * 72.0, "{name:?} is {:?}", tree.size());
        assert!(boxes.len() > 3, "{name:?} has no text");
        for (index, (text, area)) in boxes.iter().enumerate() {
            let inside = area.left().min(area.top()) >= 0.0
                && area.right() <= tree.size().width()
                && area.bottom() <= tree.size().height();
            assert!(inside, "{name:?} clips {text:?}");
            for (other, second) in &boxes[..index] {
                let shared = area.intersect(second).map_or(0.0, |shared| shared.width().min(shared.height()));
                assert!(shared < 0.5, "{name:?}: {text:?} overlaps {other:?}");
            }
        }
    }
}

fn claim(text: &str, at_least: f64) -> Expectation {
    Expectation {
        claim: text.into(),
        metric: Metric::Throughput,
        points: vec![(0, None)],
        at_least: Some(at_least),
        at_most: None,
        published: Some("a lot".into()),
        expected: Verdict::Holds,
        provenance: Default::default(),
    }
}

fn ordinary() -> Experiment {
    Experiment {
        timeline: Some(0),
        expectations: vec![claim("It is fast", 100.0), claim("It is very fast", 1000.0)],
        published: vec![Published {
            point: 2,
            metric: Metric::Throughput,
            value: 800.0,
            source: "a blog post".into(),
        }],
        ..experiment("ordinary", "limit=0.5,1,max;threads=1,4,16,64")
    }
}

#[test]
fn awkward_sweeps_stay_legible() {
    let dir = scratch("awkward");
    let twelve = "1,2,3,4,5,6,7,8,9,10,11,12";
    let mut absent = experiment("absent", "case=a pool,a thread for each request;threads=2,8,32");
    absent.points[3..].iter_mut().for_each(|point| drop(point.settings.0.remove("threads")));
    absent.points.truncate(4);
    let experiments = vec![
        ordinary(),
        absent,
        experiment("one", "limit=0.5"),
        experiment("equal", "limit=1;threads=1,2,4"),
        experiment("gaps", "limit=0.5,2;threads=1,4,16,64"),
        experiment("convoy", "threads=0,1,2,4,16"),
        Experiment {
            chart: ChartChoice { x: Some("threads".into()), ..ChartChoice::default() },
            ..experiment("twelve", &format!("limit={twelve};threads=16,64,256,1024"))
        },
        experiment("grid", &format!("cpus={twelve};threads={twelve}")),
        experiment("hosts", "limit=0.1,max;cpus=1,2,8,16,64,96;threads=40"),
        experiment(
            "cases",
            "case=short,a name that is a good deal longer than any axis has room for,third;cpus=2,64",
        ),
        experiment("facets", "limit=0.25,0.5,1,max;threads=4,40;wait=1,20;resize_limit=0.1;resize_at=1000"),
        experiment("many-bars", &format!("case={};barrier=spin,sleep,yield", twelve.replace(',', "th,"))),
        experiment("parity", "queue=10,100,1000,unbounded"),
    ];
    save(&dir, experiments, true);
    report(&[&dir], &["--formats", "svg"]).success();
    assert_legible(&dir.join("plots"));
    let paper = scratch("awkward-paper");
    report(&[&dir], &["--formats", "svg", "--paper", "--out", paper.to_str().unwrap()]).success();
    assert_legible(&paper.join("plots"));
    assert!(words(&paper, "grid").contains("cut corner: predicted"));
    assert!(words(&dir, "many-bars-1col").contains("of 12 rows; the two-column chart has all"));
    for (stem, expected) in [
        ("ordinary", "published: a blog post"),
        ("ordinary", "no limit"),
        ("ordinary-distribution", "Percentile"),
        ("ordinary-timeline", "inferred"),
        ("gaps", "9 trials failed. No measurement at 3 points;"),
        ("convoy", "0 10 100 1k 10k 100k"),
        ("twelve", "limit 12"),
        ("grid", "cut corner is predicted"),
        ("hosts", "predicted only predicted, extrapolated"),
        ("facets-time-series", "limit changes"),
        ("parity", "The model against the measurements"),
        ("13.parity", "A sweep called parity"),
    ] {
        assert!(words(&dir, stem).contains(expected), "{stem} lacks {expected:?}: {}", words(&dir, stem));
    }
}

#[test]
fn every_built_in_has_a_legible_chart() {
    let dir = scratch("built-ins");
    cargo_bin_cmd!("throttlelab").args(["predict", "all", "--out"]).arg(&dir).assert().success();
    assert_legible(&dir.join("plots"));
    for experiment in read_manifest(&dir).unwrap().experiments {
        assert!(
            !words(&dir, &experiment.file_stem()).contains('…'),
            "{} has text cut short",
            experiment.name
        );
    }
}

#[test]
fn a_folder_gives_every_format_and_the_same_bytes_each_time() {
    let (dir, copy) = (scratch("formats"), scratch("formats-copy"));
    save(&dir, vec![ordinary()], true);
    let printed: Value =
        serde_json::from_slice(&report(&[&dir], &["--json"]).success().get_output().stdout).unwrap();
    assert_eq!(printed["runs"][0]["findings"][1]["verdict"], "refuted");
    let plots = files(&dir.join("plots"));
    assert_eq!(printed["plots"].as_array().unwrap().len(), plots.len());
    for stem in ["ordinary", "ordinary-1col", "ordinary-timeline", "parity"] {
        for (format, start) in [("svg", &b"<svg"[..]), ("png", b"\x89PNG"), ("pdf", b"%PDF")] {
            assert!(plots[Path::new(&format!("{stem}.{format}"))].starts_with(start), "{stem}.{format}");
        }
    }
    let trace: Value = serde_json::from_slice(&plots[Path::new("ordinary-timeline.trace.json")]).unwrap();
    let stall =
        trace["traceEvents"].as_array().unwrap().iter().find(|event| event["name"] == "stalled").unwrap();
    assert_eq!((&stall["ts"], &stall["dur"]), (&41_500.into(), &58_500.into()));

    report(&[&dir], &["--out", copy.to_str().unwrap(), "--formats", "svg"]).success();
    assert!(files(&copy.join("plots")).iter().all(|(name, svg)| plots[name] == *svg));
    let page = read(&dir, "report.html");
    assert!(page == read(&copy, "report.html") && read(&dir, "summary.csv") == read(&copy, "summary.csv"));
    assert!(page.contains("2 claims: 1 held, 1 refuted.") && page.contains("my file.toml&#39; --seed 7<"));
    assert!(!page.contains(" src=") && !page.contains("href=\"http"));
}

#[test]
fn users_text_stays_text() {
    let dir = scratch("text");
    let text = "=SUM(A1) <script>&\"'| 스레드 풀";
    let mut named = Experiment {
        title: format!("{text}\u{1b}"),
        description: text.into(),
        ..experiment(text, "case=<i>,=2")
    };
    named.expectations.push(claim(text, 1.0));
    let stem = named.file_stem();
    save(&dir, vec![named], true);
    report(&[&dir], &["--widths", "two", "--claims", dir.join("claims.md").to_str().unwrap()]).success();
    assert!(words(&dir, &stem).starts_with(text) && words(&dir, &stem).contains("<i> =2"));
    let page = read(&dir, "report.html");
    assert!(!page.contains("<script") && !page.contains("<i>") && page.contains("스레드 풀"));
    assert!(read(&dir, "summary.csv").contains("'=SUM(A1)"));
    let claims = read(&dir, "claims.md");
    assert!(
        claims.contains(
            r#"\<script\>\&"'\| 스레드 풀 |  | `throughput ≥ 1` | a lot | 125/s (116–134) | 125/s | **holds** |"#
        ),
        "{claims}"
    );
}

#[test]
fn a_large_prediction_says_what_it_is_and_what_it_leaves_out() {
    let dir = scratch("prediction");
    let axes = "limit=0.1,0.5,1,2,max;cpus=2,4,8,16,64;threads=1,2,4,8,16,32,64,128;wait=0,1,5,20,100";
    save(&dir, vec![Experiment { timeline: Some(0), ..experiment("large", axes) }], false);
    report(&[&dir], &["--formats", "svg"]).success();
    assert_legible(&dir.join("plots"));
    for stem in ["large", "large-timeline", "large-distribution"] {
        assert!(
            words(&dir, stem).contains("nothing was measured") && !words(&dir, stem).contains("Measured"),
            "{stem}"
        );
    }
    assert!(words(&dir, "large").contains("Shows 4 of 25 settings"));
    let page = read(&dir, "report.html");
    assert!(page.contains("Nothing was measured.") && page.contains("60 of the 1000 points"));
    assert!(!dir.join("plots/parity.svg").exists());
}

#[test]
fn an_overlay_names_each_run_and_leaves_them_as_they_were() {
    let [old, new, out] = ["old-kernel", "new-kernel", "overlay"].map(scratch);
    save(&old, vec![ordinary(), experiment("cases", "case=a,b")], true);
    save(&new, vec![experiment("cases", "case=b,c;wait=5"), ordinary()], true);
    let before = (files(&old), files(&new));
    for _ in 0..2 {
        report(&[&old, &new], &["--formats", "svg", "--out", out.to_str().unwrap()]).success();
    }
    assert_legible(&out.join("plots"));
    assert!(words(&out, "ordinary").contains("old-kernel new-kernel"));
    assert!(words(&out, "ordinary-timeline-2").contains("new-kernel"));

    let refusal = |dirs: &[&Path], options: &[&str]| {
        String::from_utf8(report(dirs, options).code(2).get_output().stderr.clone()).unwrap()
    };
    assert!(refusal(&[&old, &new], &["--out", old.to_str().unwrap()]).contains("it holds a run"));
    assert!(refusal(&[&old, &old], &[]).contains("given twice"));
    assert!(refusal(&[&old, &new], &["--labels", "a"]).contains("2 different names"));
    assert!(refusal(&[&out], &[]).contains("is this a results folder?"));
    assert!(before == (files(&old), files(&new)) && !old.join("plots").exists());
}

#[test]
fn labels_of_marks_and_rules_keep_apart() {
    let dir = scratch("marks");
    let model = [0.5, 1.0, 1.5, 2.0, 4.0].map(|limit| Modelled::plain(limit, 100.0 / limit / limit));
    let sizing = Panel {
        x: Axis::numeric("CPU limit (cores)"),
        y: Axis::numeric("Latency p99 (ms)"),
        series: vec![Series { model: model.into(), ..Series::default() }],
        marks: ["average use", "twice the average", "one worker a core"]
            .map(|label| Annotation::labelled(1.0, 100.0, label))
            .into(),
        y_rules: vec![Rule { at: 50.0, label: "target".into() }],
        ..Panel::default()
    };
    let trend = (0..40).map(|run| Sample {
        x: f64::from(run),
        y: if run < 25 { 10.0 } else { 14.0 },
        ..Sample::default()
    });
    let history = Panel {
        x: Axis::categories("Commit", (0..40).map(|run| format!("{:07x}", run * 1_234_567))),
        y: Axis::numeric("Latency p99 (ms)"),
        series: vec![Series { measured: trend.collect(), ..Series::default() }],
        x_rules: vec![Rule { at: 24.5, label: "+40%".into() }],
        ..Panel::default()
    };
    Figure { title: "Marks".into(), panels: vec![sizing, history], ..Figure::default() }
        .files("v1.2")
        .unwrap()
        .write(&dir)
        .unwrap();
    assert!(dir.join("v1.2.pdf").exists());
    assert_legible(&dir);
}
