"""Types and rows that the short ways to and from columns have to leave to the long ones."""

import polars as pl

ROWS = 300_000


def test_many_chunks_are_written_in_order(kernel):
    kernel.run(f"""
        let p = Pipeline::new();
        let xs = p.create(0..{ROWS}_i64).map(|x| {{
            (-x, x as f64 / 8.0, (x % 3 > 0).then(|| format!("é, {{x}}")), x % 2 == 0)
        }});
        xs.write_csv("xs"); xs.write_parquet("xs"); p.run()?;""")
    expected = [(-x, x / 8, f"é, {x}" if x % 3 else None, x % 2 == 0) for x in range(ROWS)]
    assert pl.read_csv(kernel.folder / "xs*.csv").rows() == expected
    assert pl.read_parquet(kernel.folder / "xs*.parquet").rows() == expected


def test_one_row_of_another_shape_changes_the_columns_of_all(kernel):
    kernel.run(f"""
        #[derive(Clone, Serialize, Deserialize)]
        enum Size {{ Small, Exactly(u8) }}
        #[derive(Clone, Serialize, Deserialize)]
        struct Parcel {{ id: u32, size: Size, note: Option<String> }}
        let p = Pipeline::new();
        let parcels = p.create(0..{ROWS}).map(|id| Parcel {{
            id,
            size: if id == 200_001 {{ Size::Exactly(7) }} else {{ Size::Small }},
            note: (id % 2 == 0).then(|| "even".into()),
        }});
        parcels.write_csv("parcels"); parcels.write_parquet("parcels"); p.run()?;""")
    expected = [
        (it, "Exactly(7)" if it == 200_001 else "Small", None if it % 2 else "even")
        for it in range(ROWS)
    ]
    assert pl.read_csv(kernel.folder / "parcels*.csv").rows() == expected
    assert pl.read_parquet(kernel.folder / "parcels*.parquet").rows() == expected


def test_a_querys_columns_are_written_even_with_no_values(kernel):
    kernel.run("""
        let p = Pipeline::new();
        p.sql("SELECT 1 AS n, 'a' AS text WHERE false").write_csv("none");
        p.sql("SELECT CAST(NULL AS DOUBLE) AS x").write_parquet("nulls");
        p.run()?;""")
    assert (kernel.folder / "none-00000-of-00001.csv").read_text() == "n,text\n"
    assert pl.read_parquet(kernel.folder / "nulls*").schema == {"x": pl.Float64}


def test_fields_get_their_own_columns(kernel):
    frame = pl.DataFrame({"c": [30, 31, 32], "b": [20, 21, 22], "a": [10, 11, 12]})
    frame.write_csv(kernel.folder / "t.csv")
    frame.write_parquet(kernel.folder / "t.parquet")
    derive = "#[derive(Clone, Serialize, Deserialize)]"
    kernel.run(f"""
        {derive} struct Turned {{ a: u8, #[serde(skip)] none: u8, b: f64, c: Option<i64> }}
        {derive} struct Aliased {{ #[serde(alias = "first")] a: u8, c: u8 }}
        {derive} struct Twice {{ #[serde(alias = "b")] a: u8, c: u8 }}
        let p = Pipeline::new();""")
    for format in ["csv", "parquet"]:
        tables = kernel.run(f"""
            let (turned, _) = p.try_read_{format}::<Turned>("t.{format}");
            let (aliased, _) = p.try_read_{format}::<Aliased>("t.{format}");
            show!(turned, aliased);""").tables
        assert tables[0].rows == [[f"1{it}", f"2{it}.0", f"3{it}"] for it in range(3)]
        assert tables[1].rows == [[f"1{it}", f"3{it}"] for it in range(3)]
        twice = f'p.try_read_{format}::<Twice>("t.{format}").0.filter(|it| it.c < 30)'
        assert kernel.run(twice).table.rows == []


def test_a_second_query_on_a_text_file_does_not_read_it(kernel):
    path = kernel.folder / "t.csv"
    pl.DataFrame({"a": range(ROWS), "b": range(0, 2 * ROWS, 2)}).write_csv(path)
    pid = kernel.run('let t = Pipeline::new().read_table("t.csv"); std::process::id()').result

    def bytes_read():
        with open(f"/proc/{pid}/io") as io:
            return int(io.read().split()[1])

    assert kernel.run("%%beam_sql\nSELECT MAX(a) FROM t").table.values == [str(ROWS - 1)]
    before = bytes_read()
    assert kernel.run("%%beam_sql\nSELECT MAX(b) FROM t").table.values == [str(2 * ROWS - 2)]
    assert bytes_read() - before < path.stat().st_size / 4
    path.write_text("a,b\n1,5\n")
    assert kernel.run("%%beam_sql\nSELECT MAX(b) FROM t").table.values == ["5"]


def test_a_large_frame_has_every_row_in_order(kernel):
    reply = kernel.run(f"""
        type Item = (u32, Option<String>, Vec<u32>);
        let p = Pipeline::new();
        let items = p.create(0..{ROWS}_u32)
            .map(|x| (x, (x > 200_000).then(|| x.to_string()), vec![x; x as usize % 3]));
        let rows = p.create(0..{ROWS})
            .map(|x| Row::new().with(["a", "b"][x as usize / 200_000], x));
        let back = p.read_frame::<Item>(&collect!(items)?).to_vec()?;
        (back == items.to_vec()?, collect!(rows)?.shape())""")
    assert reply.result == f"(true, ({ROWS}, 2))"


def test_an_alias_is_read_and_never_written(kernel):
    (kernel.folder / "in.csv").write_text("zone,n\nA,1\n")
    kernel.run("""
        #[derive(Clone, Serialize, Deserialize)]
        struct Ride { #[serde(alias = "area", alias = "zone")] place: String, n: u8 }
        let p = Pipeline::new();
        p.read_csv::<Ride>("in.csv").write_csv("out");
        p.run()?;""")
    assert (kernel.folder / "out-00000-of-00001.csv").read_text() == "place,n\nA,1\n"


def test_a_field_that_forgives_errors_still_gets_its_values(kernel):
    pl.DataFrame({"a": range(100), "b": range(100)}).write_parquet(kernel.folder / "t.parquet")
    reply = kernel.run("""
        fn lenient<'d, D>(from: D) -> std::result::Result<Option<f64>, D::Error>
        where D: serde::Deserializer<'d> {
            Ok(Option::deserialize(from).unwrap_or(None))
        }
        #[derive(Clone, Serialize, Deserialize)]
        struct Pair { a: i64, #[serde(deserialize_with = "lenient")] b: Option<f64> }
        Pipeline::new().read_parquet::<Pair>("t.parquet").flat_map(|it| it.b).sum_globally()""")
    assert reply.table.values == ["4950.0"]


def test_a_column_with_no_type_is_written(kernel):
    kernel.run('let p = Pipeline::new(); p.create([(1, ())]).write_csv("out"); p.run()?;')
    assert (kernel.folder / "out-00000-of-00001.csv").read_text() == "key,value\n1,\n"


def test_a_json_array_is_told_from_json_lines(kernel):
    (kernel.folder / "t.json").write_text('[\n  {"a": 1}\n]\n')
    assert "one JSON array" in kernel.fail('Pipeline::new().read_table("t.json")')
