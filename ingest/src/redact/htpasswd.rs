//! Finds the password of `htpasswd -b`, which has only its position to mark it.

use super::command::ends_cluster;

#[derive(Default)]
pub(super) struct Htpasswd {
    takes_password: bool,
    has_no_file: bool,
    /// Counted from the last flag, because `docker run --entrypoint` puts an image before them.
    operands: usize,
}

impl Htpasswd {
    /// Notes a word that followed `previous`. Returns whether the password comes next.
    pub(super) fn note(&mut self, previous: &[u8], word: &[u8]) -> bool {
        match word {
            [b'-', b'-', ..] => {}
            [b'-', letters @ ..] => {
                self.takes_password |= letters.contains(&b'b');
                self.has_no_file |= letters.contains(&b'n');
                self.operands = 0;
            }
            _ if ends_cluster(previous, b'C') || ends_cluster(previous, b'r') => {}
            _ => {
                self.operands += 1;
                return self.takes_password && self.operands == 2 - usize::from(self.has_no_file);
            }
        }
        false
    }
}
