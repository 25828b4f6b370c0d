//! Reading and writing text files.

mod common;

use beamcell::prelude::*;
use common::{sorted, with_each_worker_count};
use std::fs;
use std::path::Path;

#[test]
fn splits_lose_and_repeat_no_line() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.txt");
    with_each_worker_count(|| {
        for seed in 0..24 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let longest = [2, 40, 5000][rng.usize(..3)];
            let mut lines: Vec<String> = (0..20_000 / longest)
                .map(|_| "é".repeat(rng.usize(..longest)))
                .collect();
            lines.push("last".into());
            let ending = ["\n", "\r\n", "\r"][rng.usize(..3)];
            let (start, end) = (
                ["", "\u{feff}"][rng.usize(..2)],
                ["", ending][rng.usize(..2)],
            );
            fs::write(&path, format!("{start}{}{end}", lines.join(ending))).unwrap();
            assert_eq!(
                Pipeline::new().read_text(&path).to_vec().unwrap(),
                lines,
                "seed {seed}"
            );
        }
    });
}

#[test]
fn a_glob_reads_its_files_in_order() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("b.txt", "2"),
        ("a[1].txt", "1"),
        ("c.txt", ""),
        (".d.txt", "hidden"),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let read = |name| Pipeline::new().read_text(folder.path().join(name)).to_vec();
    assert_eq!(read("*.txt").unwrap(), ["1", "2"]);
    assert_eq!(read("a[1].txt").unwrap(), ["1"]);
    assert!(
        read("*.csv")
            .unwrap_err()
            .to_string()
            .starts_with("no file matches")
    );
    assert!(read("").unwrap_err().to_string().contains("is a folder"));
}

#[test]
fn bad_text_names_its_file_and_first_bad_line() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.txt");
    fs::write(
        &path,
        [&b"fine\r\n".repeat(999)[..], &b"caf\xe9\n".repeat(9000)].concat(),
    )
    .unwrap();
    let error = Pipeline::new().read_text(&path).to_vec().unwrap_err();
    assert!(
        error
            .to_string()
            .contains("a.txt, line 1000: the text is not UTF-8"),
        "{error}"
    );
}

fn files(folder: &Path) -> Vec<(String, String)> {
    let read = |entry: fs::DirEntry| {
        let text = fs::read_to_string(entry.path()).unwrap_or("a folder".into());
        (entry.file_name().into_string().unwrap(), text)
    };
    sorted(fs::read_dir(folder).unwrap().flatten().map(read).collect())
}

fn write(prefix: &Path, numbers: std::ops::Range<i32>) -> beamcell::Result<()> {
    let p = Pipeline::new();
    p.create(numbers).map(|x| x * x / x).write_text(prefix);
    p.run().map(drop)
}

#[test]
fn a_sink_replaces_its_own_files_and_no_others() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, prefix) = (folder.path(), folder.path().join("totals"));
    fs::write(folder.join("totals-notes.txt"), "mine").unwrap();
    fs::write(folder.join("totals-00001-of-00002"), "an earlier run's").unwrap();
    fs::write(
        folder.join(".totals.manifest"),
        "totals-00001-of-00002\ntotals-notes.txt\n",
    )
    .unwrap();
    write(&prefix, 1..5000).unwrap();
    let lines: String = (1..5000).map(|x| format!("{x}\n")).collect();
    let expected = [
        (
            ".totals.manifest".to_owned(),
            "totals-00000-of-00001\n".to_owned(),
        ),
        ("totals-00000-of-00001".into(), lines),
        ("totals-notes.txt".into(), "mine".into()),
    ];
    assert_eq!(files(folder), expected);

    assert!(
        write(&prefix, -5000..5)
            .unwrap_err()
            .to_string()
            .contains("divide by zero")
    );
    assert_eq!(files(folder), expected);

    fs::remove_file(folder.join(".totals.manifest")).unwrap();
    assert!(
        write(&prefix, 1..2)
            .unwrap_err()
            .to_string()
            .contains("not written by this sink")
    );
    assert_eq!(files(folder), expected[1..]);
}

#[test]
fn a_run_needs_sinks_with_their_own_paths() {
    let (p, folder) = (Pipeline::new(), tempfile::tempdir().unwrap());
    assert!(p.run().unwrap_err().to_string().contains("no sink"));
    p.create([1]).write_text(folder.path().join("a"));
    p.create([2]).write_text(folder.path().join("./a"));
    assert!(p.run().unwrap_err().to_string().contains("two sinks"));
    assert_eq!(files(folder.path()), []);
}
