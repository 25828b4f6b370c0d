//! Named files at the end of an executable, which make a job's worker one binary.
//!
//! Each is its bytes, its name, the lengths of those two, and a mark. The launcher, which uses only the
//! standard library, is built with this file too.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

const MARK: [u8; 8] = *b"beamcell";
const FOOTER: u64 = 24;

/// The launcher hands each file on by its path, in a variable whose name is this and then the file's.
pub const VARIABLE: &str = "BEAMCELL_ATTACHED_";

pub fn append(binary: &mut File, name: &str, contents: &mut dyn Read) -> io::Result<()> {
    let len = io::copy(contents, binary)?;
    let lengths = [len, name.len() as u64].map(u64::to_le_bytes);
    binary.write_all(&[name.as_bytes(), lengths.as_flattened(), &MARK].concat())
}

/// Each file's name and place, in the order in which they were added.
pub fn list(binary: &File) -> io::Result<Vec<(String, Range<u64>)>> {
    let (mut files, mut end) = (Vec::new(), binary.metadata()?.len());
    while let Some(start) = end.checked_sub(FOOTER) {
        let mut footer = [[0; 8]; 3];
        binary.read_exact_at(footer.as_flattened_mut(), start)?;
        if footer[2] != MARK {
            break;
        }
        let before = |at: u64, len| at.checked_sub(u64::from_le_bytes(len));
        let name_start = before(start, footer[1]).ok_or(io::ErrorKind::InvalidData)?;
        end = before(name_start, footer[0]).ok_or(io::ErrorKind::InvalidData)?;
        let mut name = vec![0; (start - name_start) as usize];
        binary.read_exact_at(&mut name, name_start)?;
        files.insert(0, (String::from_utf8_lossy(&name).into(), end..name_start));
    }
    Ok(files)
}
