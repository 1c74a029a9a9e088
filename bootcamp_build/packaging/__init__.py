"""What a course is shipped as: container images, data sets, archives and CI workflows."""
