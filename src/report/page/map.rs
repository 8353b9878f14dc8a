//! The map: a sample of the nodes in the plane, with the largest groups coloured and named.

use serde::Serialize;

use super::Page;
use super::groups::{COLOURS, Dots};
use super::layout::{self, Point};
use crate::error::Result;

/// The drawing's size inside its margin, as the template has it.
const SIZE: [f32; 2] = [1200.0, 900.0];
/// The most that a name covers, as shares of the drawing.
const NAME_SIZE: Point = [0.3, 0.055];
/// A group's name stands above where most of its dots lie within this distance.
const CROWD_RADIUS: f32 = 0.08;

#[derive(Serialize)]
struct Dot {
    x: u32,
    y: u32,
    colour: usize,
    id: String,
    title: String,
    label: String,
}

/// Where a group is named, as shares of the drawing.
#[derive(Serialize)]
struct Name {
    group: usize,
    x: f32,
    y: f32,
}

#[derive(Serialize)]
pub struct Map {
    dots: Vec<Dot>,
    names: Vec<Name>,
    has_grey: bool,
}

/// A place just above the largest crowd among `points`, if there are any.
fn above_crowd(points: &[Point]) -> Option<Point> {
    let crowd = |[x, y]: Point| {
        points.iter().filter(move |other| (other[0] - x).hypot(other[1] - y) < CROWD_RADIUS)
    };
    let members = crowd(*points.iter().max_by_key(|&&point| crowd(point).count())?);
    let x = members.clone().map(|point| point[0]).sum::<f32>() / members.clone().count() as f32;
    let top = members.map(|point| point[1]).fold(1.0, f32::min);
    Some([x, top - NAME_SIZE[1] / 4.0])
}

/// The nearest place above or below `wanted` where a name covers none of the `others`.
fn free_place(wanted: Point, others: &[Name]) -> Point {
    let x = wanted[0].clamp(NAME_SIZE[0] / 2.0, 1.0 - NAME_SIZE[0] / 2.0);
    let is_free = |y: &f32| {
        let is_apart =
            |other: &Name| (other.x - x).abs() > NAME_SIZE[0] || (other.y - y).abs() > NAME_SIZE[1];
        (0.0..=1.0).contains(y) && others.iter().all(is_apart)
    };
    let mut heights =
        (0..100).flat_map(|step| [-0.01, 0.01].map(|shift| wanted[1] + shift * step as f32));
    [x, heights.find(is_free).unwrap_or(wanted[1])]
}

pub fn draw(page: Page, Dots { nodes, rows, groups }: Dots) -> Result<Map> {
    let points = layout::place(&rows);
    let mut names = Vec::new();
    for group in 0..COLOURS {
        let members = points.iter().zip(&groups).filter(|(_, own)| own.0 == group);
        if let Some(wanted) = above_crowd(&Vec::from_iter(members.map(|(&point, _)| point))) {
            let [x, y] = free_place(wanted, &names);
            names.push(Name { group, x, y });
        }
    }
    let has_grey = groups.iter().any(|&(group, _)| group >= COLOURS);
    let dot = |((point, node), (group, label)): ((Point, u32), (usize, String))| {
        let [x, y] = [0, 1].map(|axis| (point[axis] * SIZE[axis]) as u32);
        let [id, title] = page.id_and_title(node)?;
        Ok(Dot { x, y, colour: group.min(COLOURS), id, title, label })
    };
    let dots = points.into_iter().zip(nodes).zip(groups).map(dot).collect::<Result<_>>()?;
    Ok(Map { dots, names, has_grey })
}
