use dry_test::mode::Mode;
use dry_test::{Switch, dry_test};

fn sync_from_env() {
    let mode: Mode = std::env::var("AGENT_MODE").unwrap().parse().unwrap();
    match mode {
        Mode::Dry => println!("would queue 1 mail"),
        Mode::Live => {
            std::fs::write("outbox", "ann@customer.test").unwrap();
            println!("queued 1 mail");
        }
    }
}

#[dry_test]
fn the_switch_is_sound() {
    Switch::new("AGENT_MODE").dry("dry").live("live").check(sync_from_env);
}
