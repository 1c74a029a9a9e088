"""What a course is shipped as: container images, archives and CI workflows."""
