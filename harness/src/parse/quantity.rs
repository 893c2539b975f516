//! Reading one value as people type it. A value that could mean two things is refused.

use std::str::FromStr;

use throttlelab_cgroup::CpuSet;
use throttlelab_model::Kernel;

use super::keys::{Form, MAX_CPUS};
use super::origin::unknown;
use super::value::Value;

fn number(text: &str) -> Result<f64, String> {
    if text.contains(',') {
        return Err(format!(
            "`{text}` has a comma; write a decimal point, as in 0.5, and several values as a list"
        ));
    }
    let number = text.trim().replace('_', "").parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| format!("`{text}` is not a number"))
}

fn ranged(number: f64, least: f64, most: f64, unit: &str) -> Result<f64, String> {
    let within = (least..=most).contains(&number);
    within
        .then_some(number)
        .ok_or_else(|| format!("{number}{unit} is out of range; allowed: {least}{unit} to {most}{unit}"))
}

fn whole(text: &str, least: u64, most: u64) -> Result<f64, String> {
    let number = ranged(number(text)?, least as f64, most as f64, "")?;
    (number.fract() == 0.0).then_some(number).ok_or_else(|| format!("{number} is not a whole number"))
}

/// Cores, or `None` for `max`.
pub fn limit(text: &str) -> Result<Option<f64>, String> {
    const ALLOWED: &str = "allowed: cores above 0, such as 0.5 or \"500m\", or \"max\"";
    let text = text.trim();
    if text.eq_ignore_ascii_case("max") || text == "inf" {
        return Ok(None);
    }
    if let Some(millis) = text.strip_suffix('M') {
        return Err(format!(
            "a capital M means million to Kubernetes; for thousandths of a core write \"{millis}m\""
        ));
    }
    let cores = text.strip_suffix('m').map_or_else(|| number(text), |millis| Ok(number(millis)? / 1000.0));
    match cores.map_err(|cause| format!("{cause}; {ALLOWED}"))? {
        cores if cores <= 0.0 => Err(format!("{cores} would let nothing run; {ALLOWED}")),
        cores => ranged(cores, 0.0, MAX_CPUS as f64, " cores").map(Some),
    }
}

pub fn milliseconds(text: &str) -> Result<f64, String> {
    let text = text.trim().to_lowercase();
    match number(&text) {
        Ok(0.0) => return Ok(0.0),
        Ok(number) => return Err(format!("{number} needs a unit, as in \"{number}ms\" or \"{number}s\"")),
        Err(cause) if text.contains(',') => return Err(cause),
        Err(_) => {}
    }
    if let Some(number) = text.strip_suffix('m').filter(|digits| number(digits).is_ok()) {
        return Err(format!("`m` could be milliseconds or minutes; write \"{number}ms\" or \"{number}min\""));
    }
    let length = humantime::parse_duration(&text.replace('μ', "u"))
        .map_err(|_| format!("`{text}` is not a length of time; allowed: a number with us, ms, s or min"))?;
    Ok(length.as_nanos() as f64 / 1e6)
}

/// A count that depends on the point's CPUs, such as `2*cpus+1`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct PerCpu {
    times: i32,
    plus: i32,
}

impl PerCpu {
    fn on(self, cpus: f64) -> f64 {
        f64::from(self.times) * cpus + f64::from(self.plus)
    }
}

impl FromStr for PerCpu {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let compact = text.to_lowercase().replace(' ', "");
        let read = || {
            let (times, plus) = compact.split_once("cpus")?;
            let times = if times.is_empty() { 1 } else { times.strip_suffix('*')?.parse().ok()? };
            let plus = if plus.is_empty() {
                0
            } else {
                plus.starts_with(['+', '-']).then(|| plus.parse().ok())??
            };
            Some(Self { times, plus })
        };
        read().ok_or_else(|| format!("`{text}` is not of the form \"cpus\", \"cpus-1\" or \"2*cpus+1\""))
    }
}

/// A number of workers on this many CPUs, however it was written.
pub fn count_on(value: &Value, cpus: f64) -> Option<f64> {
    value.number().or_else(|| Some(value.text()?.parse::<PerCpu>().ok()?.on(cpus)))
}

/// Memory as Kubernetes spells it.
pub fn bytes(text: &str) -> Result<f64, String> {
    const UNITS: [(&str, f64); 7] = [
        ("Ki", 1024.0),
        ("Mi", 1_048_576.0),
        ("Gi", 1_073_741_824.0),
        ("k", 1e3),
        ("M", 1e6),
        ("G", 1e9),
        ("", 1.0),
    ];
    let mut bare = text.trim().trim_end_matches(['B', 'b']).to_owned();
    // Letter case matters only in `M`, which is not `m`.
    if bare.ends_with(['i', 'I']) {
        bare = bare.to_uppercase().replace('I', "i");
    }
    let size = UNITS.iter().find_map(|(unit, factor)| Some(number(bare.strip_suffix(unit)?).ok()? * factor));
    size.filter(|size| *size >= 1.0).ok_or_else(|| "write a size such as 512Mi, 2Gi or 300M".into())
}

/// In the largest of Kubernetes' binary units that keeps it whole.
pub fn spell_bytes(bytes: u64) -> String {
    let unit = [("Gi", 30), ("Mi", 20), ("Ki", 10)]
        .into_iter()
        .find(|(_, shift)| bytes > 0 && bytes.is_multiple_of(1 << shift));
    unit.map_or_else(|| bytes.to_string(), |(unit, shift)| format!("{}{unit}", bytes >> shift))
}

/// A value of this form, from its text.
pub fn parse(form: Form, text: &str) -> Result<Value, String> {
    let word = text.trim().to_lowercase().replace(['_', ' '], "-");
    let among = |words: &[&str]| words.contains(&word.as_str());
    let or_words = |words: &'static [&'static str]| {
        move |cause| {
            if words.is_empty() { cause } else { format!("{cause}; also allowed: {}", words.join(", ")) }
        }
    };
    Ok(match form {
        Form::Choice(words) | Form::Count(.., words) | Form::Cpus(words) | Form::Cores(words)
            if among(words) =>
        {
            Value::Text(word)
        }
        Form::Choice(words) => return Err(unknown("value", text, words.iter().copied())),
        Form::Cores(words) => match limit(text).map_err(or_words(words.trim_suffix(&["max"])))? {
            Some(cores) => Value::Number(cores),
            None if words.contains(&"max") => Value::Text("max".into()),
            None => return Err("a request is a number of cores, such as 0.5 or \"500m\"".into()),
        },
        Form::Duration(least, most) => Value::Number(ranged(milliseconds(text)?, least, most, "ms")?),
        Form::Count(least, most, words) => Value::Number(whole(text, least, most).map_err(or_words(words))?),
        Form::Bytes(_) if number(text) == Ok(0.0) => Value::Number(0.0),
        Form::Bytes(most) => match bytes(text)?.round() {
            size if size > most as f64 => {
                return Err(format!("`{text}` is out of range; allowed: 0 to {}", spell_bytes(most)));
            }
            size => Value::Number(size),
        },
        Form::Workers(..) if word.contains("cpus") => {
            text.parse::<PerCpu>().map(|_| Value::Text(text.into()))?
        }
        Form::Workers(least, most) => Value::Number(whole(text, least, most)?),
        Form::Number(least, most) => Value::Number(ranged(number(text)?, least, most, "")?),
        Form::Flag if among(&["true", "on", "yes"]) => Value::Flag(true),
        Form::Flag if among(&["false", "off", "no"]) => Value::Flag(false),
        Form::Flag => return Err(format!("`{text}` is neither true nor false")),
        Form::Cpus(words) => {
            match text.parse::<CpuSet>().map_err(|error| error.to_string()).map_err(or_words(words))? {
                cpus if cpus.is_empty() => {
                    return Err("it names no CPU; allowed: a list such as \"0-1\"".into());
                }
                cpus => Value::Text(cpus.to_string()),
            }
        }
        Form::Kernel => {
            let kernel = text.trim().parse::<Kernel>();
            Value::Text(
                kernel.map_err(|_| format!("`{text}` is not a release such as \"6.12\""))?.to_string(),
            )
        }
        Form::Text | Form::Url | Form::Body => Value::Text(text.into()),
        // A program must get `1.10` and `007` as they were written.
        Form::Variable => match text.parse::<f64>() {
            Ok(number) if number.is_finite() && number >= 0.0 && number.to_string() == text => {
                Value::Number(number)
            }
            _ => Value::Text(text.into()),
        },
        Form::Search => {
            regex::Regex::new(text).map(|_| Value::Text(text.into())).map_err(|error| error.to_string())?
        }
        Form::Pattern => match regex::Regex::new(text).map_err(|error| error.to_string())?.captures_len() {
            1 => return Err("the pattern needs a group around the number, as in 'rate: ([0-9.]+)'".into()),
            _ => Value::Text(text.into()),
        },
        Form::Words => return Err("it takes a list, such as [\"sleep\", \"1\"]; no shell splits it".into()),
        Form::Variables => return Err("it takes a table, such as { OMP_NUM_THREADS = \"{threads}\" }".into()),
        Form::Classes => return Err("it takes a list such as [{ share = 0.1, wait = \"200ms\" }]".into()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_as_people_type_them_are_read_or_explained() {
        assert_eq!(limit(" 500 m"), Ok(Some(0.5)));
        assert_eq!(limit("MAX"), Ok(None));
        assert_eq!(milliseconds("100 ms"), Ok(100.0));
        assert_eq!(milliseconds("0.25MS"), Ok(0.25));
        assert_eq!(milliseconds("50µs"), Ok(0.05));
        assert_eq!("2 * CPUs + 1".parse::<PerCpu>().unwrap().on(64.0), 129.0);
        for (error, cause) in [
            (limit("500M").unwrap_err(), "capital M"),
            (limit("0,5").unwrap_err(), "comma"),
            (limit("0").unwrap_err(), "above 0"),
            (milliseconds("500m").unwrap_err(), "minutes"),
            (milliseconds("100").unwrap_err(), "needs a unit"),
            (milliseconds("1,5s").unwrap_err(), "comma"),
        ] {
            assert!(error.contains(cause), "{error}");
        }
    }
}
