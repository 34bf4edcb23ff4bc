//! Random ids.

/// Without the characters that look alike.
pub const ALPHABET: &[u8] = b"abcdefghjkmnpqrstuvwxyz23456789";

/// A random id of `length` characters that is safe in a subject, a file name and a shell.
pub fn random_id(length: usize) -> String {
    // Seeded from the system through the hasher: the clock alone could repeat across machines.
    let seed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id());
    let mut random = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| char::from(ALPHABET[random.usize(..ALPHABET.len())])).collect()
}
