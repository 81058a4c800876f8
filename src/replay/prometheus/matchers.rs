//! `--match`: label matchers that every query carries.

use std::str::FromStr;

use derive_more::Display;
use regex::Regex;

use super::client::quote;

/// A label, an operator, and a value that is quoted or bare. A name with dots is sent as it is written: Prometheus 3
/// needs it in quotes, and older versions of VictoriaMetrics need it bare.
const MATCHER: &str = r#"^\s*([a-zA-Z_][a-zA-Z0-9_.]*|"[a-zA-Z0-9_./-]+")\s*(=~|!~|!=|=)\s*(?:("(?:[^"\\]|\\.)*")|'([^']*)'|([^\s,"'{}=~]+))\s*(?:,|$)"#;

/// They are parsed and written again, so that no value can change the rest of a query.
#[derive(Clone, Debug, Default, Display)]
#[display("{}", self.0.join(","))]
pub struct Matchers(Vec<String>);

impl Matchers {
    pub fn join(all: &[Matchers]) -> Matchers {
        Matchers(all.iter().flat_map(|matchers| matchers.0.clone()).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A selector for the series of `metric` that match both these and `others`.
    pub fn selector(&self, metric: &str, others: &[&str]) -> String {
        let all = others.iter().copied().filter(|other| !other.is_empty()).chain(self.0.iter().map(String::as_str));
        format!("{metric}{{{}}}", Vec::from_iter(all).join(","))
    }
}

impl FromStr for Matchers {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Matchers, Self::Err> {
        let pattern = Regex::new(MATCHER).expect("the pattern is valid");
        let text = text.trim();
        let mut rest = text.strip_prefix('{').and_then(|inner| inner.strip_suffix('}')).unwrap_or(text);
        let mut matchers = Vec::new();
        while matchers.is_empty() || !rest.trim().is_empty() {
            let found =
                pattern.captures(rest).ok_or(r#"expected label matchers such as cluster="east",env!="test""#)?;
            if found[1].trim_matches('"') == "__name__" {
                return Err("the metrics' names cannot be chosen");
            }
            let value: String = match found.get(3) {
                Some(quoted) => {
                    serde_json::from_str(quoted.as_str()).map_err(|_| r"between double quotes, write \ as \\")?
                }
                None => found.get(4).or(found.get(5)).map_or("", |plain| plain.as_str()).into(),
            };
            matchers.push(format!("{}{}{}", &found[1], &found[2], quote(&value)));
            rest = &rest[found[0].len()..];
        }
        Ok(Matchers(matchers))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matchers_are_read_with_or_without_braces_and_quotes() {
        for text in [r#"{a="x,y", b=~"p.*"}"#, "a='x,y',b=~p.*,", r#" a = "x,y" , b =~ 'p.*' "#] {
            assert_eq!(text.parse::<Matchers>().unwrap().to_string(), r#"a="x,y",b=~"p.*""#, "{text}");
        }
        assert_eq!(r#"a='"} or up{'"#.parse::<Matchers>().unwrap().to_string(), r#"a="\"} or up{""#);
    }

    #[test]
    fn a_name_may_have_dots() {
        let text = r#"k8s.cluster.name="a","k8s.io/zone"!="b""#;
        assert_eq!(text.parse::<Matchers>().unwrap().to_string(), text);
    }

    #[test]
    fn anything_else_is_refused() {
        for text in
            ["", "{}", "east", "a==b", r#"a="b"} or up{c="d""#, r#"a="\d""#, r#"__name__=~"up""#, r#""__name__"=up"#]
        {
            assert!(text.parse::<Matchers>().is_err(), "{text}");
        }
    }
}
