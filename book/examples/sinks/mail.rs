use dry_test::{Dry, dry_test};

use crate::clients::{message, send};

// ANCHOR: basics
#[dry_test]
fn the_customer_is_told(dry: Dry) {
    dry.mail().expect().to("ann@customer.test").subject("Your plan *");

    notify("ann@customer.test");

    assert_eq!(dry.mail().messages()[0].text(), "Hello");
}
// ANCHOR_END: basics

// ANCHOR: refusing
#[dry_test]
fn only_a_passing_failure_is_tried_again(dry: Dry) {
    dry.mail().expect().to("gone@customer.test").reply(550);
    dry.mail().expect().to("busy@customer.test").reply(451).reply(250);

    assert!(!notify("gone@customer.test"));
    assert!(notify("busy@customer.test"));

    assert_eq!(dry.mail().refused().len(), 2);
}
// ANCHOR_END: refusing

fn notify(customer: &str) -> bool {
    let attempt = || send(&message(customer, "Your plan changed"));
    attempt().or_else(|error| if error.is_transient() { attempt() } else { Err(error) }).is_ok()
}
