//! Claims with their verdicts, for the report and as a page of Markdown.

use askama::Template;

use super::sweep::Source;
use super::{facts, table};
use crate::analyse::Finding;
use crate::parse::Verdict;
use crate::terminal;

/// A finding, spelled out.
pub struct Claim {
    pub finding: Finding,
    pub published: String,
    pub measured: String,
    pub interval: String,
    pub predicted: String,
}

impl Claim {
    pub fn all(source: &Source) -> Vec<Self> {
        let spelled = |mut finding: Finding| {
            if source.run.manifest.cgroup_version.is_none() {
                finding.verdict = Verdict::PredictedOnly;
            }
            Self {
                published: finding.published.clone().unwrap_or_default(),
                measured: finding.spell_measured(),
                interval: finding.interval.map_or_default(table::interval),
                predicted: finding.spell_predicted(),
                finding,
            }
        };
        source.run.findings(source.summary).into_iter().map(spelled).collect()
    }

    /// Such as `scaled`; nothing for a claim that has no published set-up.
    pub fn setup(&self) -> String {
        match self.finding.provenance.setup {
            Some(setup) if self.finding.verdict == Verdict::PredictedOnly => {
                format!("{setup}, predicted only")
            }
            Some(setup) => setup.to_string(),
            None => String::new(),
        }
    }

    /// Its source and set-up, for under the claim.
    pub fn origin(&self) -> String {
        let parts = [self.finding.provenance.source.clone().unwrap_or_default(), self.setup()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ")
    }

    pub fn basis(&self) -> &str {
        self.finding.provenance.basis.as_deref().unwrap_or_default()
    }

    /// The file's sentence stands only where this run measured what the file expects.
    fn takeaway(&self) -> Option<String> {
        let Finding { experiment, claim, verdict, expected, provenance, .. } = &self.finding;
        let sentence = provenance.takeaway.as_ref()?;
        Some(match verdict {
            Verdict::PredictedOnly => format!("Not measured here: “{claim}” ({experiment})."),
            _ if verdict == expected => {
                format!("{sentence} ({experiment}: {}, measured {}).", self.subject(), self.measured)
            }
            _ => format!(
                "“{claim}” was expected to be judged {expected}, and is {verdict} here ({experiment})."
            ),
        })
    }

    fn subject(&self) -> String {
        let ratio = if self.finding.unit == "×" { " ratio" } else { "" };
        format!("{}{ratio}", self.finding.metric)
    }

    /// The bound with what it bounds, such as `throughput ratio ≥ 30`.
    pub fn test(&self) -> String {
        format!("{} {}", self.subject(), self.finding.bound)
    }
}

/// What a reader should take away, a sentence each.
pub fn takeaways<'a>(claims: impl Iterator<Item = &'a Claim>) -> Vec<String> {
    claims.filter_map(Claim::takeaway).collect()
}

/// How many claims got each verdict, with the authors' counted apart.
pub fn tally<'a>(claims: impl Iterator<Item = &'a Claim>) -> String {
    let (published, own): (Vec<_>, Vec<_>) =
        claims.partition(|claim| claim.finding.provenance.is_published());
    let count = |claims: &[&Claim]| terminal::count(claims.len(), "claim");
    let of_authors = format!("{} by their authors: {}.", count(&published), verdicts(&published));
    match (published.len(), own.len()) {
        (0, 0) => "The experiments state no claims.".into(),
        (0, _) => format!("{}: {}.", count(&own), verdicts(&own)),
        (_, 0) => of_authors,
        (_, own_count) => format!("{of_authors} {own_count} of our own: {}.", verdicts(&own)),
    }
}

fn verdicts(claims: &[&Claim]) -> String {
    let verdicts = [
        (Verdict::Holds, "held"),
        (Verdict::Refuted, "refuted"),
        (Verdict::Inconclusive, "inconclusive"),
        (Verdict::PredictedOnly, "predicted only"),
    ];
    let counts = verdicts.map(|(verdict, word)| {
        (claims.iter().filter(|claim| claim.finding.verdict == verdict).count(), word)
    });
    let parts: Vec<_> = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, word)| format!("{count} {word}"))
        .collect();
    parts.join(", ")
}

#[derive(Template)]
#[template(path = "claims.md", escape = "none")]
struct ClaimsPage {
    takeaways: Vec<String>,
    tally: String,
    measured: bool,
    /// A heading for each group of claims that has any.
    groups: Vec<(&'static str, Vec<Claim>)>,
    facts: facts::Facts,
    command: String,
}

pub fn markdown(source: &Source) -> askama::Result<String> {
    let claims = Claim::all(source);
    let (takeaways, tally) = (takeaways(claims.iter()), tally(claims.iter()));
    let (published, own): (Vec<_>, Vec<_>) =
        claims.into_iter().partition(|claim| claim.finding.provenance.is_published());
    let mut groups = vec![("The authors' claims", published), ("Our own claims", own)];
    groups.retain(|(_, claims)| !claims.is_empty());
    let page = ClaimsPage {
        takeaways,
        tally,
        measured: source.run.manifest.cgroup_version.is_some(),
        groups,
        facts: [facts::host(source.run), facts::noise(source.run)].concat(),
        command: facts::command(source.run).replace('\n', "\n    "),
    };
    Ok(page.render()? + "\n")
}
