//! The names that need no `use`.

use beamcell::prelude::*;

#[test]
fn a_duration_needs_no_import() {
    let later = Timestamp::from_secs(1) + Duration::from_secs(2);
    assert_eq!(later, Timestamp::from_secs(3));
}

mod with_its_own_import {
    use beamcell::prelude::*;
    use std::time::Duration;

    #[test]
    fn a_duration_is_the_same_type() {
        assert_eq!(Duration::from_secs(0), beamcell::prelude::Duration::ZERO);
        let _ = Window::fixed(Duration::from_secs(1));
    }
}
