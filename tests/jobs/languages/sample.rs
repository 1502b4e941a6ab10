// Prints its argument, a line of its input, and a root from a thread.
fn main() {
    let mut line = String::new();
    std::io::stdin().read_line(&mut line).unwrap();
    let root = std::thread::spawn(|| f64::try_from(16u8).unwrap().sqrt()).join().unwrap();
    println!("{} {} {root}", std::env::args().nth(1).unwrap(), line.trim());
}
