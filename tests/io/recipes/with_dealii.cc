// Writes dealii.vtu with deal.II 9.4: a field of degree 3 on a curved ring with hanging nodes.
// dealii.txt has points, and deal.II's own values there.
#include <deal.II/dofs/dof_tools.h>
#include <deal.II/fe/fe_q.h>
#include <deal.II/fe/fe_values.h>
#include <deal.II/fe/mapping_q.h>
#include <deal.II/grid/grid_generator.h>
#include <deal.II/lac/affine_constraints.h>
#include <deal.II/numerics/data_out.h>

#include <cmath>
#include <fstream>
#include <iomanip>

using namespace dealii;

int main() {
  Triangulation<2> triangulation;
  GridGenerator::quarter_hyper_shell(triangulation, Point<2>(), 1, 2, 3);
  triangulation.begin_active()->set_refine_flag();
  triangulation.execute_coarsening_and_refinement();
  const MappingQ<2> mapping(3);
  const FE_Q<2> fe(3);
  DoFHandler<2> dof_handler(triangulation);
  dof_handler.distribute_dofs(fe);

  Vector<double> solution(dof_handler.n_dofs());
  for (unsigned int i = 0; i < solution.size(); ++i) solution[i] = std::sin(1.0 * i * i);
  AffineConstraints<double> constraints;
  DoFTools::make_hanging_node_constraints(dof_handler, constraints);
  constraints.close();
  constraints.distribute(solution);

  DataOutBase::VtkFlags flags;
  flags.write_higher_order_cells = true;
  DataOut<2> data_out;
  data_out.set_flags(flags);
  data_out.add_data_vector(dof_handler, solution, "u");
  data_out.build_patches(mapping, fe.degree, DataOut<2>::curved_inner_cells);
  std::ofstream file("dealii.vtu");
  data_out.write_vtu(file);

  std::ofstream samples("dealii.txt");
  FEValues<2> at_points(mapping, fe, QGauss<2>(2), update_values | update_quadrature_points);
  std::vector<double> values(at_points.n_quadrature_points);
  for (const auto &cell : dof_handler.active_cell_iterators()) {
    at_points.reinit(cell);
    at_points.get_function_values(solution, values);
    for (unsigned int q = 0; q < values.size(); ++q)
      samples << std::setprecision(17) << at_points.quadrature_point(q) << ' ' << values[q] << '\n';
  }
}
