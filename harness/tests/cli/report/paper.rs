//! Charts and tables for a paper: `--only`, `--chart`, `--paper`, captions and the exported tables.

use std::fs;
use std::path::Path;

use throttlelab::parse::{Experiment, Point, Value};
use throttlelab::spec::Metric;
use throttlelab::store::folder::read_manifest;

use super::runs::{experiment, save, scratch};
use super::{assert_legible, files, ordinary, read, report, words};
use crate::invented::call;

fn with_lock(mut experiment: Experiment) -> Experiment {
    for point in &mut experiment.points {
        point.settings.set("gil", Value::Flag(true));
        if point.settings.0.get("python") == Some(&Value::Text("none".into())) {
            point.settings.0.remove("python");
        }
        *point = Point::of(point.settings.clone());
    }
    experiment
}

#[test]
fn the_reference_run_fits_a_column_with_nothing_cut() {
    let reference = Path::new(env!("CARGO_MANIFEST_DIR")).join("../results/reference");
    let experiments = read_manifest(&reference).unwrap().experiments;
    for (name, mode) in [("reference", &[][..]), ("reference-paper", &["--paper"])] {
        let out = scratch(name);
        let options = ["--formats", "svg", "--widths", "one", "--out", out.to_str().unwrap()];
        report(&[&reference], &[&options, mode].concat()).success();
        assert_legible(&out.join("plots"));
        for (file, bytes) in files(&out.join("plots")) {
            let text = String::from_utf8(bytes).unwrap();
            assert!(!text.contains('…') && !text.contains("chart has all"), "{file:?} leaves something out");
        }
        for experiment in &experiments {
            let has_lock =
                experiment.points.iter().any(|point| point.settings.0.get("gil") == Some(&Value::Flag(true)));
            let said = words(&out, &format!("{}-1col", experiment.file_stem()));
            assert_eq!(said.contains("GIL: "), has_lock, "{said}");
        }
    }
}

#[test]
fn on_paper_the_words_move_into_a_caption() {
    let dir = scratch("paper");
    save(&dir, vec![with_lock(ordinary()), experiment("other", "threads=1,2")], true);
    fs::write(dir.join("report.html"), "the whole run").unwrap();
    report(&[&dir], &["--paper", "--only", "Ordinary", "--formats", "svg"]).success();
    assert_eq!(read(&dir, "report.html"), "the whole run");
    assert!(files(&dir.join("plots")).keys().all(|name| name.to_string_lossy().starts_with("ordinary")));
    for stem in ["ordinary", "ordinary-1col", "ordinary-distribution", "ordinary-timeline"] {
        let (chart, caption) = (words(&dir, stem), read(&dir, &format!("plots/{stem}.txt")));
        assert!(
            ["A sweep", "Error", "Linux", "inferred"].iter().all(|word| !chart.contains(word)),
            "{chart}"
        );
        assert!(chart.contains("GIL: emulated") && caption.contains("GIL: emulated."), "{stem}");
        assert!(
            caption.starts_with("A sweep called ordinary. ") && caption.contains("kernel 6.12.0"),
            "{caption}"
        );
    }
    let caption = read(&dir, "plots/ordinary.txt");
    for phrase in
        ["Throughput (requests/s) and", "against threads", "3 trials a point", "95% intervals", "A band"]
    {
        assert!(caption.contains(phrase), "{phrase} in {caption}");
    }
    assert!(read(&dir, "plots/ordinary.tex").contains(r"95\% intervals"));
    call("report", [&dir], &["--only", "ordnary"]).says(2, &["did you mean `ordinary`"]);

    let predicted = scratch("paper-predicted");
    save(&predicted, vec![ordinary()], false);
    report(&[&predicted], &["--paper", "--formats", "svg"]).success();
    assert!(words(&predicted, "ordinary").contains("all predicted"));
}

#[test]
fn a_chart_file_restyles_a_stored_run() {
    let dir = scratch("restyled");
    let mut stored = ordinary();
    stored.chart.metrics = vec![Metric::Throughput, Metric::LatencyP99];
    save(&dir, vec![stored], true);
    let (file, manifest) = (dir.join("chart.toml"), read(&dir, "manifest.json"));
    let restyle = |table: &str| {
        fs::write(&file, table).unwrap();
        call("report", [&dir], &["--only", "ordinary", "--formats", "svg", "--chart", file.to_str().unwrap()])
    };
    restyle(
        "\u{feff}[Chart]\r\ntitle = 'Mine'\r\nx_label = 'Workers'\r\ny-label = 'Answers'\r\nx_scale = 'linear'\r\n\
         y_scale = 'LOG'\r\nheight = '5in'\r\nfont = 'serif 9pt'",
    )
    .says(0, &[]);
    assert_legible(&dir.join("plots"));
    let (svg, said) = (read(&dir, "plots/ordinary.svg"), words(&dir, "ordinary"));
    assert!(svg.contains(r#"height="360pt" viewBox="0 0 3920 "#) && svg.contains(r#"font-family="Tinos"#));
    for phrase in ["Mine", "Workers", "Answers", "Latency p99 (ms)", " 20 40 60 ", " 100 200 500 1,000 "] {
        assert!(said.contains(phrase), "{phrase} in {said}");
    }
    assert_eq!(read(&dir, "manifest.json"), manifest);

    restyle("[chart]\nheight = 1").says(0, &["warning: ordinary-1col needs a `height` of"]);
    restyle("[chart]\nheight = 300").says(2, &["chart.toml:2", "1 to 12 inches"]);
    restyle("[chart]\nx = 'wait'").says(2, &["sweeps `wait`"]);
    restyle("[chart]\nx = 'threads'\nseries = 'threads'").says(2, &["the same key"]);
    restyle("[chart]\nmetrics = 'errors'").says(2, &["`errors`"]);
    restyle("[chart]\nfont = 'No Such Family'").says(2, &["no such family"]);
    restyle("title = 'Mine'").says(2, &["no [chart] table"]);
}

#[test]
fn the_stored_axis_can_become_the_series() {
    let dir = scratch("turned");
    let mut stored = experiment("turned", "threads=1,2,4;processes=1,2,4");
    stored.chart.x = Some("threads".into());
    save(&dir, vec![stored], true);
    let file = dir.join("chart.toml");
    fs::write(&file, "[chart]\nseries = 'threads'").unwrap();
    report(&[&dir], &["--paper", "--formats", "svg", "--chart", file.to_str().unwrap()]).success();
    assert!(read(&dir, "plots/turned.txt").contains("against processes"));
}

#[test]
fn a_caption_names_what_else_changes_along_a_line() {
    let dir = scratch("confounded");
    let mut confounded = experiment("confounded", "threads=1,2,4");
    confounded.points[0].settings.set("wait", Value::Number(5.0));
    confounded.points[2].settings.set("wait", Value::Number(50.0));
    save(&dir, vec![confounded, ordinary()], true);
    report(&[&dir], &["--paper", "--formats", "svg"]).success();
    assert!(read(&dir, "plots/confounded.txt").contains("Also changing along the axis: wait (5ms to 50ms)."));
    assert!(!read(&dir, "plots/ordinary.txt").contains("Also changing"));
}

#[test]
fn points_that_were_never_throttled_do_not_flatter_the_model() {
    let dir = scratch("flattered");
    let mut run = save(&dir, vec![experiment("few", "threads=1,2,4")], true);
    for trial in &mut run.trials {
        trial.metrics.insert(Metric::ThrottledPeriods, [0.0, 0.0, 0.5][trial.point]);
    }
    for prediction in &mut run.predictions {
        prediction.simulated.insert(Metric::ThrottledPeriods, [0.0, 0.0, 0.3][prediction.point]);
    }
    run.trials[0].lower_bounds.insert(Metric::LatencyP99);
    run.save().unwrap();
    report(&[&dir], &["--formats", "svg"]).success();
    let said = words(&dir, "parity");
    assert!(said.contains("20.0 pp") && said.contains("3, 2, 1. Not drawn: 1 lower bound."), "{said}");
}

#[test]
fn every_chart_and_table_names_its_lock_and_shows_both_regimes() {
    let dir = scratch("locks");
    let sweeps = [
        ("moody", "threads=1,2,4"),
        ("moody-bars", "python=python3;case=a,b"),
        ("both", "python=none,python3;threads=1,2,4"),
    ];
    save(&dir, sweeps.map(|(name, axes)| with_lock(experiment(name, axes))).into(), true);
    report(&[&dir], &["--formats", "svg"]).success();
    call("export", [&dir], &[]).says(0, &["table.md", "table.tex"]);
    assert_legible(&dir.join("plots"));
    let (page, markdown) = (read(&dir, "report.html"), read(&dir, "exports/table.md"));
    for (stem, lock) in
        [("moody", "emulated"), ("moody-bars", "CPython's"), ("both", "CPython's in Python, else emulated")]
    {
        let sentence = format!("GIL: {lock}.");
        assert!(words(&dir, stem).contains(&format!("GIL: {lock}")), "{stem}");
        assert!(page.contains(&sentence.replace('\'', "&#39;")) && markdown.contains(&sentence), "{stem}");
        assert!(read(&dir, &format!("exports/tables/{stem}.tex")).contains(&sentence), "{stem}");
    }
    assert!(
        words(&dir, "both").contains("emulated GIL") && words(&dir, "both").contains("CPython (python3)")
    );
    for stem in ["moody", "moody-bars"] {
        assert!(words(&dir, stem).contains("model's interval measured regimes model's regimes"), "{stem}");
    }
    for text in [page, markdown] {
        assert!(text.contains("measured throughput has two regimes: 250/s, and 1,325/s in 25.0% of trials"));
        assert!(text.contains("predicted throughput has two regimes: 128/s, and 382/s in 50.0% of trials"));
    }
}

#[test]
fn tables_have_every_point_and_keep_text_as_text() {
    let dir = scratch("tables");
    let threads: Vec<_> = (1..=35).map(|threads| threads.to_string()).collect();
    let axes = format!(r"case=[a]_b 5% $&#{{}}~^\x--|<,*스;threads={}", threads.join(","));
    let mut run =
        save(&dir, vec![Experiment { title: r"100% \input{x}".into(), ..experiment("text", &axes) }], true);
    run.trials[0].lower_bounds.insert(Metric::LatencyP99);
    run.save().unwrap();
    call("export", [&dir], &[]).says(0, &[]);
    let (markdown, latex) = (read(&dir, "exports/table.md"), read(&dir, "exports/table.tex"));
    assert_eq!(markdown.lines().filter(|line| line.starts_with("| ")).count(), 1 + 70);
    assert!(markdown.contains("| 1 | 3 | 125 ± 10 | 125 ± 13 | ≥3.00 |"), "{markdown}");
    assert_eq!(latex.lines().filter(|line| line.contains(" & 3 & ")).count(), 70);
    for spelled in [
        r"{[}a]\_b 5\% \$\&\#\{\}\textasciitilde{}\textasciicircum{}\textbackslash{}x-{}-\textbar{}\textless{}",
        r"{*}\throttlelabchar{스}{C2A4}",
        r"100\% \textbackslash{}input\{x\}",
        r"125 $\pm$ 10 & 125 $\pm$ 13 & $\geq$3.00",
        "Latency p99 (ms)",
    ] {
        assert!(latex.contains(spelled), "{spelled} in {latex}");
    }
}
