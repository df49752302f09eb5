"""Groups and ACLs, judged by the kernel. It takes root to be several users, hence the cluster."""


def test_files_stay_shared_and_stay_private(fault_cluster):
    fault_cluster.upload("programs/as_users.py")

    for case in (
        "a_save_changes_nobodys_rights",
        "a_default_acl_applies_to_new_files_only",
        "a_second_user_finds_the_step_done_or_takes_it_over",
    ):
        result = fault_cluster.run(f"python3 as_users.py {case}", user="root")

        assert result.returncode == 0, result.stderr
