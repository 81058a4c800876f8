//! The value of the annotations `stuck-in` and `working-in`.

use serde::{Deserialize, Serialize};

const MAX_BYTES: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FunctionNames(Vec<String>);

impl FunctionNames {
    /// None if the text is too long. A comma inside brackets, as in `Map<K, V>::find`, is a part of its name.
    pub fn parse(text: &str) -> Option<FunctionNames> {
        let mut depth = 0;
        let ends_a_name = |character: char| {
            depth += i32::from("<([".contains(character)) - i32::from(">)]".contains(character));
            character == '\n' || character == ',' && depth <= 0
        };
        let names = text.split(ends_a_name).map(|name| function_of(name.trim())).filter(|name| !name.is_empty());
        (text.len() <= MAX_BYTES).then(|| FunctionNames(names.map(String::from).collect()))
    }

    /// Whether one of the names is this function's, with or without its package or class.
    pub fn matches(&self, function: &str) -> bool {
        let mut prefixes = self.0.iter().filter_map(|name| function.strip_suffix(name.as_str()));
        prefixes.any(|prefix| prefix.is_empty() || prefix.ends_with(['.', ':', '#', '/', '$', '\\']))
    }
}

/// `validate_email`, for the frame `validate_email (shop.py:4)`.
pub fn function_of(frame: &str) -> &str {
    frame.rsplit_once(" (").filter(|_| frame.ends_with(')')).map_or(frame, |(function, _)| function)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_matches_with_or_without_its_package_class_and_file() {
        let matches = |names: &str, frame: &str| FunctionNames::parse(names).unwrap().matches(function_of(frame));
        for (names, frame) in [
            ("validate_email, lookUp", "validate_email (shop.py:4)"),
            ("validate_email,lookUp", "main.(*Cart).lookUp (cart.go:9)"),
            ("(*Cart).lookUp\nother\n", "main.(*Cart).lookUp (cart.go:9)"),
            ("Cart.total (Cart.java:7)", "shop.Cart.total (Cart.java:8)"),
            ("a, Map<K, V>::find", "shop::Map<K, V>::find (map.cpp:3)"),
            ("total", "Cart#total"),
        ] {
            assert!(matches(names, frame), "{names}");
        }
        for names in ["", " , ", "email", "validate", "shop.py", "Other.validate_email", "VALIDATE_EMAIL"] {
            assert!(!matches(names, "validate_email (shop.py:4)"), "{names}");
        }
        assert_eq!(FunctionNames::parse(&"a,".repeat(600)), None);
    }
}
