//! Two clients whose roots are compiled in. It knows nothing of dry-test.

const URL: &str = "https://api.acme.test/plan";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("ureq: {}", ureq::get(URL).call()?.body_mut().read_to_string()?);
    println!("reqwest: {}", reqwest::blocking::get(URL)?.text()?);
    Ok(())
}
