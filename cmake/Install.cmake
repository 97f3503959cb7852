# The program goes to bin, and the rest to share/megatrain, laid out as in the checkout so that the manual's paths hold.
install(TARGETS megatrain DESTINATION bin)
install(DIRECTORY docs examples DESTINATION share/megatrain)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/megatrain)
install(DIRECTORY scripts/slurm scripts/lsf DESTINATION share/megatrain/scripts USE_SOURCE_PERMISSIONS)
install(FILES scripts/lib/signals.sh scripts/lib/job.sh scripts/lib/slurm.sh scripts/lib/lsf.sh
  DESTINATION share/megatrain/scripts/lib)

# A scheduler runs a copy of a job script, which cannot tell where it came from, so the prefix is written into it.
install(CODE "set(checkout [==[${PROJECT_SOURCE_DIR}]==])")
install(CODE [=[
  get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
  string(REPLACE "'" "'\\''" quoted "${prefix}")
  foreach(script slurm/train.sbatch slurm/scale.sbatch lsf/jsrun.bsub lsf/mpirun.bsub lsf/scale.bsub)
    file(READ "${checkout}/scripts/${script}" text)
    string(REPLACE ":-build/megatrain}" ":-'${quoted}/bin/megatrain'}" text "${text}")
    string(REPLACE ":-scripts}" ":-'${quoted}/share/megatrain/scripts'}" text "${text}")
    file(WRITE "$ENV{DESTDIR}${prefix}/share/megatrain/scripts/${script}" "${text}")
  endforeach()
]=])
