//! The domains that resolvers append to a name before or after they try it as it is.

use std::sync::OnceLock;
use std::{env, fs};

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Search {
    domains: Vec<String>,
    /// A name with fewer dots is tried with the domains first.
    ndots: usize,
}

impl Search {
    pub fn of_this_machine() -> &'static Self {
        static SEARCH: OnceLock<Search> = OnceLock::new();
        SEARCH.get_or_init(|| {
            let read =
                |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
            let line =
                |key, name| env::var(name).map(|to| format!("\n{key} {to}")).unwrap_or_default();
            let settings = read("/etc/resolv.conf")
                + &line("search", "LOCALDOMAIN")
                + &line("options", "RES_OPTIONS");
            Self::parse(&settings, &read("/proc/sys/kernel/hostname"))
        })
    }

    /// `settings` is as in `resolv.conf`. Without a list there, the host's own domain is the list.
    pub fn parse(settings: &str, host_name: &str) -> Self {
        let tidy = |domain: &str| domain.trim().trim_matches('.').to_ascii_lowercase();
        let own = host_name.split_once('.').map(|(_, domain)| tidy(domain));
        let mut search = Self { domains: own.into_iter().collect(), ndots: 1 };
        for mut words in settings.lines().map(str::split_whitespace) {
            match words.next() {
                Some("search" | "domain") => search.domains = words.map(tidy).collect(),
                Some("options") => {
                    let mut ndots =
                        words.filter_map(|word| word.strip_prefix("ndots:")?.parse().ok());
                    search.ndots = ndots.next_back().unwrap_or(search.ndots);
                }
                _ => {}
            }
        }
        search
    }

    /// The names that a resolver could have made `name` from.
    pub fn stems<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.domains.iter().filter_map(move |domain| stem(name, domain))
    }

    /// The name that the program gave, where the resolver's first try is for a longer one.
    pub fn as_given<'a>(&self, name: &'a str) -> &'a str {
        let first_try = self.domains.first().and_then(|domain| stem(name, domain));
        first_try
            .filter(|stem| (1..self.ndots).contains(&stem.matches('.').count()))
            .unwrap_or(name)
    }
}

fn stem<'a>(name: &'a str, domain: &str) -> Option<&'a str> {
    name.strip_suffix(domain)?.strip_suffix('.')
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::secret::seeded())]

    #[test]
    fn the_last_list_counts_and_its_domains_come_off_again(
        noise in "\\PC*",
        name in "[a-z]{1,5}(\\.[a-z]{1,5}){1,3}",
        domains in proptest::collection::vec("[a-z]{1,5}(\\.[a-z]{1,5}){0,2}", 1..4),
    ) {
        let settings = format!("{noise}\nsearch old.test\nsearch {}.\noptions ndots:5", domains.join(" "));
        let search = Search::parse(&settings, "host.lan");
        proptest::prop_assert_eq!(&search, &Search { domains: domains.clone(), ndots: 5 });
        for domain in &domains {
            let tried = format!("{name}.{domain}");
            proptest::prop_assert!(search.stems(&tried).any(|stem| stem == name));
        }
        let first_try = format!("{name}.{}", domains[0]);
        proptest::prop_assert_eq!(search.as_given(&first_try), name);
    }
}
