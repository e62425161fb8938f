//! A program with a dry-run switch in each of clap's usual forms. `PLANTED` gives it a bug.

use std::{env, fs};

use clap::Parser;
use clap::builder::{BoolishValueParser, FalseyValueParser};

#[derive(Parser)]
enum Agent {
    Flag {
        #[arg(long)]
        dry_run: bool,
    },
    /// It knows only `true` and `false`.
    Strict {
        #[arg(long, env)]
        dry_run: bool,
    },
    /// It knows all the usual words, in any case, and refuses others.
    Boolish {
        #[arg(long, env, value_parser = BoolishValueParser::new())]
        dry_run: bool,
    },
    /// It takes every word that it does not know for true.
    Falsey {
        #[arg(long, env, value_parser = FalseyValueParser::new())]
        dry_run: bool,
    },
}

fn main() {
    let (Agent::Flag { dry_run }
    | Agent::Strict { dry_run }
    | Agent::Boolish { dry_run }
    | Agent::Falsey { dry_run }) = Agent::parse();
    let sends_mail = match env::var("PLANTED") {
        // The mailer reads the variable for itself, and knows one word.
        Ok(word) => env::var("DRY_RUN") != Ok(word),
        Err(_) => !dry_run,
    };
    if sends_mail {
        fs::write(env::home_dir().unwrap().join("outbox"), "mail").unwrap();
    }
    println!("{}", if dry_run { "would send" } else { "sent" });
}
