//! NumPy's file format.

/// What precedes the values of an array of that `kind`, such as `<f4`, stored row after row.
pub fn header(kind: &str, shape: &[usize]) -> Vec<u8> {
    let sizes = Vec::from_iter(shape.iter().map(usize::to_string)).join(", ");
    let comma = if shape.len() == 1 { "," } else { "" };
    let fields =
        format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': ({sizes}{comma}), }}");
    // Version 1.0, then 118 bytes of fields, so that the values begin at an aligned 128.
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{fields:117}\n").as_bytes()].concat()
}
